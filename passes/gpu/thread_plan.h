#pragma once

#include <vector>

#include "passes/loops/sweeps.h"

namespace frit::passes::gpu {

/// How the points of some axes are dealt out. In each trip, every thread takes `unroll` vectors of
/// `lanes` neighbours along the last axis, and the vectors of neighbouring threads are neighbours.
struct Spread {
  ir::Shape axes;
  /// How many threads share the axes, and how far apart they are. Both are powers of two.
  int threads = 1;
  int thread_stride = 1;
  int lanes = 1;
  int unroll = 1;

  /// The longest that each axis is in any row. The last extent counts vectors.
  [[nodiscard]] ir::Shape vector_extents() const;
  [[nodiscard]] ir::SymInt trips() const;
};

struct SweepPlan {
  Spread axes;
  Spread ordered;
};

/// Each row is done by a team of threads, and a block has `rows.threads` teams.
struct ThreadPlan {
  /// One trip over the rows is one item.
  Spread rows;
  int team = 1;
  /// Whether neighbouring threads take neighbouring rows.
  bool is_across_rows = false;
  std::vector<SweepPlan> sweeps;

  [[nodiscard]] int block_threads() const { return rows.threads * team; }
};

/// Deals a kernel's points out to threads, so that neighbouring threads access neighbouring memory.
/// They lie along the rows in a softmax, and across them in `sum(x, 0)` and in pointwise kernels.
/// The plan is right for all sizes. It is fastest for many rows, of `likely_length` points each
/// where that length is symbolic.
ThreadPlan plan_threads(const Kernel& kernel, double likely_length, LoopContext& context);

bool is_multiple_of(const ir::SymInt& value, std::int64_t factor);

}  // namespace frit::passes::gpu
