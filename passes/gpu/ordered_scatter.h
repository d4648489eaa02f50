#pragma once

#include "passes/loops/assemble.h"

// Scatters that give the same bits in every run.
namespace frit::passes::gpu {

/// Whether the kernel is a scatter whose floats `parallelize_scatter` would combine in any order.
bool needs_float_atomics(const Kernel& kernel);

/// Sorts the updates of such a scatter by the element that they go to. The sort is stable, and one
/// thread applies all the updates of an element, so they keep the order that they have on a CPU.
ir::Steps ordered_scatter(const Kernel& kernel, KernelTable& kernels, LoopContext& context);

}  // namespace frit::passes::gpu
