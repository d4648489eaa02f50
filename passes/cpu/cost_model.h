#pragma once

#include <cstddef>
#include <cstdint>

#include "ir/base/target.h"
#include "passes/loops/cost_model.h"

namespace frit::passes {

/// Every threshold of the CPU's schedules. Those that concern a cache are in bytes, and follow the
/// target's caches. Costs are in instructions for one vector.
struct CpuCostModel : CostModel {
  explicit CpuCostModel(const ir::Target& target)
      : CpuCostModel(static_cast<double>(target.l2_bytes),
                     static_cast<double>(target.last_level_cache_bytes)) {}

  // Long reductions.

  /// The iterations in one partial reduction that is split off to feed the threads.
  static constexpr double partial_work = 16384;
  /// A reduction of at least this many columns, each at least this long, is done in bands of rows
  /// if one column spans more than `cached_span_bytes`.
  static constexpr double fewest_banded_columns = 64;
  static constexpr double shortest_banded_column = 512;
  double cached_span_bytes;
  /// The rows in a band, which is as many streams as the hardware prefetcher follows.
  static constexpr double streams_at_once = 32;

  // Choosing the vector axis.

  /// A store costs this many times as much as a load of the same elements.
  static constexpr double store_weight = 1.5;
  static constexpr double cost_of_masked_store = 4;
  /// For each lane of an access whose addresses come from data or have no stride, ...
  static constexpr double cost_of_gathered_lane = 2;
  /// ... of a strided access, and of one whose stride is `far_stride` elements or more.
  static constexpr double cost_of_strided_lane = 1.5;
  static constexpr double cost_of_far_lane = 2.5;
  static constexpr double far_stride = 64;
  /// Combining an accumulator's lanes. That overlaps with the next row in a kernel of one sweep,
  /// but a later sweep has to wait for it.
  static constexpr double cost_of_joining_lanes = 6;
  static constexpr double cost_of_awaited_join = 18;
  static constexpr double cost_of_joining_positions = 36;
  /// Loading from a transposed tile that at least `fewest_sharing_rows` rows share.
  static constexpr double cost_of_shared_tile = 1.5;
  static constexpr double fewest_sharing_rows = 8;
  /// Counting and branching, in each iteration of a scalar loop.
  static constexpr int cost_of_iteration = 2;
  /// Vectors are chosen even if they seem this many times dearer, as scalar chains are longer.
  static constexpr double scalar_penalty = 2;
  /// Longer rows are summed in blocks, which are not transposed.
  static constexpr std::int64_t longest_transposed_row = 256;
  /// A symbolic row that is likely to be no longer gets a second kernel, with one row in each lane.
  static constexpr std::int64_t longest_short_row = 64;
  /// The same where no example says how long the row is, because another branch serves the example.
  static constexpr std::int64_t longest_unknown_short_row = 12;

  /// A load and a shuffle for each four lanes, and a trip through scratch.
  [[nodiscard]] static double cost_of_transposing(int lanes) { return 2 + (lanes / 4.0); }

  // Unrolling.

  static constexpr int usual_unroll = 4;
  /// A body is wide if it has independent work of its own to overlap. Its longest chain of
  /// dependent instructions is short, and it either has many accesses or is much longer than that
  /// chain.
  static constexpr int longest_chain_in_wide_body = 32;
  static constexpr int largest_narrow_body = 24;
  static constexpr double wide_body_ratio = 1.75;
  static constexpr double share_of_registers_for_streams = 0.25;
  /// A body of more instructions is unrolled half as much, as is any wide one, ...
  static constexpr int largest_fully_unrolled_body = 160;
  /// ... and one of more than these is not unrolled.
  static constexpr int largest_unrolled_body = 400;
  static constexpr int largest_unrolled_wide_body = 200;
  static constexpr double share_of_registers_for_accumulators = 0.75;
  /// The expressions that the copies of a body may add up to, when a short axis is unrolled.
  static constexpr std::int64_t most_unrolled_expressions = 800;

  /// A body is a stencil if at least this many of its vector loads move along an axis, and as many
  /// stay. An item has up to `stencil_tile` points of that axis.
  static constexpr int fewest_stencil_taps = 7;
  static constexpr std::int64_t stencil_tile = 128;

  // Tiles.

  /// The most elements of a pointwise kernel in one item.
  static constexpr std::int64_t pointwise_tile = 2048;
  /// A square tile that is read by rows from one buffer and by columns from another.
  static constexpr std::int64_t transposed_tile_side = 128;
  /// It has as few rows as this, unless the columns are a multiple of so many bytes apart.
  static constexpr std::int64_t fewest_transposed_rows = 16;
  static constexpr double crowded_stride_bytes = 1024;
  /// A tile is transposed only if both of its sides are this long.
  static constexpr double shortest_transposed_side = 4;
  /// Each transposed tile of a loop has its own copy of the transposing code.
  static constexpr std::size_t most_transposed_tiles = 8;
  /// The rows in one item that read the same transposed tile.
  static constexpr std::int64_t rows_sharing_tile = 32;
  /// Shuffles are cheap within this many bytes of a register, and dear across them.
  static constexpr std::int64_t shuffled_bytes = 16;

  // Partitioning loops.

  /// The expressions that the copies of a body may add up to.
  static constexpr std::int64_t most_partitioned_expressions = 2000;
  /// A piece that is shorter than this share of its axis is not worth a copy of its own.
  static constexpr double shortest_piece_share = 1.0 / 12;
  /// An edge up to this long is done an element at a time.
  static constexpr double longest_scalar_edge = 2;

  // Prefetching and streaming.

  /// A smaller tensor is likely to be in L2 already.
  double fewest_prefetched_bytes;
  /// Longer rows would push each other out of L2.
  double longest_prefetched_row_bytes;
  /// A transposing kernel fetches its next tile if its tensors are larger than this.
  double cached_transpose_bytes;
  /// A walk down at least this many rows, each this many elements after the last, fetches this far
  /// ahead along them.
  static constexpr double shortest_prefetched_strip = 8;
  static constexpr double shortest_strip_stride = 16;
  static constexpr std::int64_t strip_lead_bytes = 256;
  /// A reduction over packed rows fetches this far ahead, which is into the next page.
  static constexpr std::int64_t stream_lead_bytes = 4096;
  /// A loop over indices fetches the row that it will need this many steps later.
  static constexpr std::int64_t indexed_rows_ahead = 16;
  /// A kernel that touches this much streams its stores to buffers of `streamed_buffer_bytes`.
  double streaming_kernel_bytes;
  double streamed_buffer_bytes;

 private:
  CpuCostModel(double l2, double last_level)
      : CostModel(l2),
        cached_span_bytes(l2),
        fewest_prefetched_bytes(l2 / 4),
        longest_prefetched_row_bytes(l2 * 3 / 16),
        cached_transpose_bytes(4 * l2),
        streaming_kernel_bytes(last_level),
        streamed_buffer_bytes(last_level / 2) {}
};

}  // namespace frit::passes
