#pragma once

#include <vector>

#include "passes/loops/assemble.h"

namespace frit::passes::gpu {

/// What a GPU runs for one step. Only matmuls remain library calls.
std::vector<ir::Step> schedule(KernelStep step, KernelTable& kernels, LoopContext& context);

/// The launch of a schedule whose first parallel axis is the item, and the others the thread.
ir::Launch launch_blocks(const Schedule& schedule, KernelTable& kernels);

}  // namespace frit::passes::gpu
