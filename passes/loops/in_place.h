#pragma once

#include <vector>

#include "passes/loops/sweeps.h"

namespace frit::passes {

/// Takes kernels in which every value has a buffer of its own, and lets buffers share memory
/// wherever the old value is provably dead. Such buffers get the same `home`.
///
/// - The new value of a written input goes straight to the input, as in `x += 1`. If the old value
///   is still needed, as in `x.copy_(x.flip(0))`, a kernel at the end copies the new one back.
/// - An update of part of a tensor loses the kernel that copied the rest, as in `cache[i] = row`.
std::vector<KernelStep> write_in_place(std::vector<KernelStep> steps, LoopContext& context);

}  // namespace frit::passes
