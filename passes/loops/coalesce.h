#pragma once

#include "passes/loops/sweeps.h"

namespace frit::passes {

/// Whether the length of one of the sweep's loops changes along the axis.
bool has_extent_along(const Sweep& sweep, const ir::SymInt& axis);

/// Merges neighbouring axes along which every index moves as it would along one.
void coalesce_axes(Kernel& kernel, LoopContext& context);

}  // namespace frit::passes
