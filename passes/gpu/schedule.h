#pragma once

#include <vector>

#include "passes/loops/assemble.h"

namespace frit::passes::gpu {

/// Returns the steps that a GPU runs for one fused kernel or library call. A kernel usually becomes
/// one launch, but a scatter, a sort or a few long rows may take several. Where the best schedule
/// depends on symbolic sizes, an If chooses among several.
ir::Steps schedule(KernelStep step, KernelTable& kernels, LoopContext& context);

/// The launch of a schedule whose first parallel axis is the item, and the others the thread.
ir::Launch launch_blocks(const Schedule& schedule, KernelTable& kernels);

}  // namespace frit::passes::gpu
