#pragma once

#include "passes/sweeps.h"

namespace frit::passes {

/// Merges neighbouring axes along which every index moves as it would along one.
void coalesce_axes(Kernel& kernel, LoopContext& context);

}  // namespace frit::passes
