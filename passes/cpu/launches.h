#pragma once

#include "passes/loops/assemble.h"

namespace frit::passes {

/// Schedules a kernel whose buffers have their homes, and returns its launch. It also marks the
/// stores that should bypass the caches, and the loops whose last vector may overlap the one
/// before. If the rows have a symbolic length that is likely to be short, it returns an If between
/// two kernels:
///
///     if s1 <= 64: one row in each lane, through a transposed tile
///     else:        vectors along each row
ir::Step cpu_step_for(Kernel kernel, KernelTable& kernels, LoopContext& context);

}  // namespace frit::passes
