#pragma once

#include <vector>

#include "ir/base/target.h"
#include "passes/loops/assemble.h"
#include "passes/loops/stages.h"

// What a CPU's matmuls take over from the steps around them.
namespace frit::passes {

/// Where a matmul's only reader is pointwise over it, the two become one library call, which never
/// stores the bare sums.
std::vector<Operation> attach_epilogues(std::vector<Operation> operations, const ir::Target& target,
                                        LoopContext& context, KernelTable& kernels);

/// Lets consecutive matmuls of one left factor run as one, if neither touches what the other
/// writes. Their blocks are then shared out together, and each prefetches for the next.
void join_sibling_matmuls(std::vector<ir::Step>& steps, const LoopContext& context);

}  // namespace frit::passes
