#pragma once

#include "ir/program/program.h"
#include "passes/loops/stages.h"

namespace frit::passes {

/// Takes a program whose steps are complete, and fills in its buffers and slots. Each temporary
/// gets a range of an arena slot, or of a result that is written only later, for as long as it is
/// live. A temporary that only one branch of an If uses is planned within that branch.
///
///     a = f(x); b = g(a); c = h(b); y = k(c)   ->   a and c share a range, and b borrows y's
///     memory
void plan_memory(ir::Program& program, const LoopContext& context);

}  // namespace frit::passes
