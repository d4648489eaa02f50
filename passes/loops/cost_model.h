#pragma once

#include <cstddef>
#include <cstdint>

namespace frit::passes {

/// The thresholds by which the passes that every backend shares decide. Each backend derives its
/// own model from this one and from the target. They affect only speed. "Work" counts loop
/// iterations.
struct CostModel {
  static constexpr std::int64_t cache_line_bytes = 64;

  /// `cache_bytes` is the cache on which one worker can count: on a CPU, a core's L2.
  explicit CostModel(double cache_bytes)
      : cached_tensor_bytes(cache_bytes / 2), cached_column_bytes(cache_bytes / 8) {}

  // Storing a value, or computing it again.

  /// The instructions for each element that a store and its loads are worth, if they hit the cache.
  double cost_of_storing = 6;
  /// The same, if the tensor passes from one kernel to the next through memory.
  double cost_of_memory = 24;
  /// A tensor up to this size is still in cache when the next kernel reads it.
  double cached_tensor_bytes;

  // Fusion.

  /// Work is negligible beside this many times as much.
  static constexpr double negligible_ratio = 8;
  /// Stages with no rows in common may share a kernel, on one thread, if they are no larger.
  static constexpr double most_serial_work = 4096;
  /// A kernel may walk down columns if there are this many, to fill a vector, ...
  static constexpr double fewest_columns = 8;
  /// ... and if the cache lines of one column, one for each element, take no more than this.
  double cached_column_bytes;

  [[nodiscard]] static bool is_negligible(double work, double beside) {
    return work * negligible_ratio < beside;
  }

  // Parallelism. The thread count plays no part, because results must not depend on it.

  /// This many rows keep the threads busy, however long they are.
  static constexpr double many_rows = 16;
  /// This many do, if each has no more than `most_work_in_few_rows`.
  static constexpr double few_rows = 4;
  static constexpr double most_work_in_few_rows = 262144;
  /// A row of this much work is over before dividing it would pay.
  double most_undivided_work = 65536;
  /// The same in a loop. Its threads are already waiting, and each keeps its share of the data in
  /// its own cache, from which a step on one thread would have to fetch it in every iteration.
  static constexpr double most_undivided_work_in_loops = 16384;

  [[nodiscard]] bool has_enough_parallelism(double rows, double row_work) const {
    return rows >= many_rows || (rows >= few_rows && row_work <= most_work_in_few_rows) ||
           row_work <= most_undivided_work;
  }

  // Compiling a second version of a kernel or a program, for likely sizes.

  /// A smaller kernel or tensor takes too little time to be worth a second version.
  static constexpr double fewest_versioned_elements = 32768;
  /// A graph of more traced nodes takes too long to compile twice.
  static constexpr std::size_t most_versioned_nodes = 150;
  /// Innermost axes of up to this many elements run much faster when their length is a constant.
  static constexpr std::int64_t longest_short_axis = 16;
  /// So does a batch of this many matmuls whose sides are that short.
  static constexpr double fewest_versioned_matrices = 256;
  /// So does a loop whose state has axes of up to this many elements, as it may become one kernel.
  static constexpr std::int64_t longest_versioned_state_axis = 8;

  // Symbolic sizes.

  /// One compile serves all sizes. So unless some example size reaches `smallest_telling_example`,
  /// the examples are taken for a warm-up, and every size counts as at least `usual_size`.
  static constexpr std::int64_t smallest_telling_example = 48;
  static constexpr std::int64_t usual_size = 32;
};

}  // namespace frit::passes
