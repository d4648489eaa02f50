#pragma once

#include <vector>

#include "passes/loops/assemble.h"

namespace frit::passes::gpu {

/// Returns the steps that a GPU runs for one fused kernel or library call. A kernel usually becomes
/// one launch, but a scatter or a sort may take several. Only matmuls remain library calls.
ir::Steps schedule(KernelStep step, KernelTable& kernels, LoopContext& context);

/// The launch of a schedule whose first parallel axis is the item, and the others the thread.
ir::Launch launch_blocks(const Schedule& schedule, KernelTable& kernels);

}  // namespace frit::passes::gpu
