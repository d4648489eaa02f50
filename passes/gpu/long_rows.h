#pragma once

#include <optional>
#include <vector>

#include "passes/loops/sweeps.h"

// A block takes a whole row, so a few long rows must be cut into parts to fill a GPU.
namespace frit::passes::gpu {

/// The sizes for which the kernel's rows are too few, or too long, for one block to take each. The
/// condition has no guards if it always holds, and is absent if it never does.
std::optional<ir::Condition> when_to_split(const Kernel& kernel, LoopContext& context);

/// One of the kernels that replace another.
struct Piece {
  Kernel kernel;
  /// The length for which to plan its rows, if they are symbolic.
  double likely_length = 1;
};

/// Gives each sweep kernels of its own, which pass their values on through memory. A reduction
/// becomes one over each part and one over the parts' results. A scan becomes the total of each
/// part, a scan of those, and a scan of each part that starts from the total before it.
///
///     for i:                                   for i, p: t[i, p] = sum of part p of x[i]
///       for j: acc0 += x[i, j]            ->   for i: s[i] = sum of t[i]
///       for j: y[i, j] = x[i, j] / acc0        for i, j: y[i, j] = x[i, j] / s[i]
///
/// The length of a part is a formula of the sizes, so symbolic ones choose it at each launch.
std::vector<Piece> split_rows(const Kernel& kernel, LoopContext& context);

}  // namespace frit::passes::gpu
