#pragma once

#include "passes/loops/sweeps.h"

namespace frit::passes {

/// Unrolls each axis of 2 to 4 elements along which memory is contiguous, such as the three of a
/// colour. Such an axis cannot fill a vector, but its neighbour then can. The interleaved accesses
/// that this leaves are done by shuffles.
///
///     for i, c < 2: y[2*i + c] = f(c)   ->   for i: y[2*i] = f(0); y[2*i + 1] = f(1)
void unroll_short_axes(Kernel& kernel, LoopContext& context);

}  // namespace frit::passes
