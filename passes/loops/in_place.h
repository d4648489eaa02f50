#pragma once

#include <vector>

#include "passes/loops/sweeps.h"

namespace frit::passes {

/// Lets a written input's new value go straight to the input, and lets an update work on its base
/// with no copy, wherever the old value is provably no longer needed. An input for which that fails
/// gets a copy at the end. Storages that come to share memory get the same `home`.
std::vector<KernelStep> write_in_place(std::vector<KernelStep> steps, LoopContext& context);

}  // namespace frit::passes
