#pragma once

#include "passes/loops/assemble.h"

namespace frit::passes {

/// Schedules a kernel whose buffers have their places, and adds its launch to the steps. Rows of a
/// symbolic length that is likely to be short get a second launch, of which a call runs one.
void add_cpu_launches(Kernel kernel, KernelTable& kernels, LoopContext& context,
                      std::vector<ir::Step>& steps);

}  // namespace frit::passes
