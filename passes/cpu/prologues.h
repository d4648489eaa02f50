#pragma once

#include <vector>

#include "passes/loops/assemble.h"
#include "passes/loops/stages.h"

namespace frit::passes {

/// Moves a pointwise stage into the matmul that reads it as its right operand, if the stage writes
/// more bytes than it reads. The matmul then computes a few columns at a time, just before it uses
/// them, so quantised weights are never expanded in memory.
///
///     w[n, k] = cast(q[n, k]) * s[n];  y = matmul(x, w^T)   ->   y = matmul(x, prologue(q, s))
std::vector<Operation> attach_prologues(std::vector<Operation> operations, LoopContext& context,
                                        KernelTable& kernels);

}  // namespace frit::passes
