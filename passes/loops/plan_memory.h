#pragma once

#include "ir/program/program.h"
#include "passes/loops/stages.h"

namespace frit::passes {

/// Fills in the program's buffers. Each temporary gets a range of an arena slot, or of a result
/// that is written only later, for as long as it is live.
void plan_memory(ir::Program& program, const LoopContext& context);

}  // namespace frit::passes
