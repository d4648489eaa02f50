#pragma once

#include <vector>

#include "passes/loops/sweeps.h"

// The verifiers of the forms between the graph and the program. Each takes linear time, and raises
// an internal error that names the broken invariant. In every form, axes and accumulators are used
// only in their scope, accesses have their buffer's dtype, and a buffer is written before it is
// read.
namespace frit::passes {

/// Also checks that each stage has the fields that its kind needs.
void verify(const std::vector<Operation>& stages, const LoopContext& context);

/// Also checks that every member of a group has the group's outer axes, and that an update
/// shares its group only with updates of the same buffer.
void verify(const std::vector<FusedOperation>& groups, const LoopContext& context);

/// Also checks that sweeps hold no loops, and that scratch is written before it is read.
void verify(const std::vector<KernelStep>& kernels, const LoopContext& context);

}  // namespace frit::passes
