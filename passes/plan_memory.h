#pragma once

#include "ir/program.h"
#include "passes/stages.h"

namespace frit::passes {

/// Fills in the program's buffers, and packs the temporaries that its steps use into arena slots.
void plan_memory(ir::Program& program, const LoopContext& context);

}  // namespace frit::passes
