#pragma once

#include "passes/loops/sweeps.h"

namespace frit::passes {

/// Whether the length of one of the sweep's loops changes along the axis.
bool has_extent_along(const Sweep& sweep, const ir::SymInt& axis);

/// Merges neighbouring axes of a kernel along which every index moves as it would along one.
///
///     for i < 4, j < 8: y[8*i + j] = x[8*i + j]   ->   for k < 32: y[k] = x[k]
void coalesce_axes(Kernel& kernel, LoopContext& context);

}  // namespace frit::passes
