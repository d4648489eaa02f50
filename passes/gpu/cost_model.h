#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "ir/base/target.h"
#include "passes/loops/cost_model.h"

namespace frit::passes::gpu {

/// Every threshold of the GPU's schedules. They describe a large GPU of either vendor. Of the
/// target, only the widest access of a thread plays a part.
struct GpuCostModel : CostModel {
  /// Roughly one multiprocessor's share of the L2.
  static constexpr double cache_bytes = 1 << 20;

  explicit GpuCostModel(const ir::Target& target)
      : CostModel(cache_bytes), widest_access_bytes(target.vector_bytes) {
    // Fusion need not keep rows short, since a kernel's rows can still be cut afterwards.
    most_undivided_work = std::numeric_limits<double>::infinity();
    // A GPU has time for about ten instructions with each byte that it moves.
    cost_of_storing = 12;
    cost_of_memory = 100;
  }

  // Memory.

  int widest_access_bytes;
  /// The least that is fetched. An access with a longer stride wastes the rest.
  static constexpr double sector_bytes = 32;
  /// The cost of an access that has a memory transaction to itself.
  static constexpr double scattered_bytes = 64;
  /// A tensor of this many elements stays in the L2 from one pass to the next.
  static constexpr std::int64_t cached_elements = 1 << 22;
  /// What fits in the 4 KiB that every GPU allows for a kernel's parameters.
  static constexpr std::size_t most_arguments = 508;
  /// More loads might pass that limit.
  static constexpr std::size_t most_loads = 400;

  // Blocks and threads.

  static constexpr int narrowest_warp = 32;
  static constexpr int usual_block = 256;
  /// Teams share a smaller one, since each waits at the barriers of all the others.
  static constexpr int usual_team_block = 128;
  /// Whole warps on every GPU, as shuffles need.
  static constexpr int smallest_team_block = 64;
  /// This leaves each thread 128 registers, where the largest block leaves 64.
  static constexpr int largest_roomy_block = 512;
  static constexpr int largest_block = 1024;
  /// About half of what the GPU holds at once.
  static constexpr double threads_to_fill_gpu = 131072;
  /// About two for each multiprocessor.
  static constexpr std::int64_t blocks_to_fill_gpu = 256;
  /// Teams that pass over their columns again are this many times as large, so that the columns in
  /// progress are fewer, and more of them are still in the cache.
  static constexpr double team_growth_for_reuse = 4;
  /// One block gets through this many points in about the time that a second launch takes.
  static constexpr std::int64_t work_of_one_block = 65536;

  // Cutting long rows into parts.

  static constexpr std::int64_t blocks_wanted = 2048;
  static constexpr std::int64_t least_block_work = 8192;
  /// The longest part of a row in a sum of exponentials, which stays in registers.
  static constexpr std::int64_t exponential_part = 4096;

  // Symbolic sizes. The example call plays no part, because any size may follow it.

  /// A kernel is planned for this many points. With far fewer, launching it takes most of the time.
  static constexpr double likely_points = 1 << 22;
  /// Rows of unknown length are planned as if they had this many points, which suits a whole block.
  static constexpr std::int64_t long_row = 4096;
  /// Rows of up to `longest` points have a kernel of their own, which is planned for `likely`.
  struct RowClass {
    std::int64_t longest;
    double likely;
  };
  /// These suit one warp, and then a part of one.
  static constexpr std::array<RowClass, 2> shorter_rows{{{long_row, 512}, {256, 32}}};
  /// The parts of a row, and tiles, have a constant shape in the code if they are no larger.
  static constexpr std::int64_t largest_constant_tile = 1 << 24;

  // The share of one thread.

  /// Bounds an unrolled body, and with it registers and compile time.
  static constexpr int most_instructions = 2400;
  /// Bounds them too, since a thread makes all of its loads before it uses any.
  static constexpr int most_loaded_elements = 128;
  /// The elements of a row that a thread should have, to keep enough loads in flight. A scan has
  /// fewer, because its accumulators are f64.
  static constexpr int elements_in_flight = 16;
  static constexpr int scanned_elements_in_flight = 8;
  /// The same in vectors, whatever their width.
  static constexpr int fewest_vectors_in_flight = 2;
  static constexpr int most_vectors_in_flight = 8;
  /// The most elements of a row that a thread keeps in registers. The largest block has half.
  static constexpr int most_held_elements = 32;
  /// The longest row that a block keeps in its registers.
  static constexpr std::int64_t longest_register_row =
      std::int64_t{largest_roomy_block} * most_held_elements;
  /// For a loop that cannot be unrolled in full.
  static constexpr int usual_unroll = 4;
  /// A pointwise kernel is unrolled further, if a thread would otherwise move fewer bytes.
  static constexpr double fewest_thread_bytes = 64;
  /// The most rows that one thread takes side by side, each with accumulators of its own.
  static constexpr int most_rows_in_thread = 8;
  /// The fewest threads that lie side by side across rows.
  static constexpr int fewest_threads_across = 8;
  /// A sweep is planned as a long one unless another has this many times its points.
  static constexpr double short_sweep_ratio = 4;

  // Computing a value again in a later sweep, to save storing it.

  /// The most expressions, if the thread still holds the value in a register.
  static constexpr std::size_t most_held_expressions = 400;
  /// The most expressions and streams of loads, if it does not.
  static constexpr std::size_t most_repeated_expressions = 100;
  static constexpr int most_repeated_streams = 3;

  // Transposes, scatters and sorts.

  static constexpr double shortest_transposed_side = 16;
  static constexpr std::size_t most_transposed_tiles = 4;
  /// A scatter with no more updates in each row keeps their order, and needs no atomics.
  static constexpr std::int64_t longest_serial_scatter = 4;
  /// The most keys that one block sorts in shared memory.
  static constexpr std::int64_t longest_sorted_tile = 1024;
  /// The sorted runs that one launch merges into one.
  static constexpr int runs_at_once = 4;

  /// The side of transposed tiles whose elements at one point add up to `point_bytes`.
  [[nodiscard]] static std::int64_t transposed_tile_side(std::int64_t point_bytes) {
    return point_bytes <= 8 ? 64 : 32;
  }
};

}  // namespace frit::passes::gpu
