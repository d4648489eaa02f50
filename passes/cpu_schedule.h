#pragma once

#include "ir/target.h"
#include "passes/schedule.h"
#include "passes/sweeps.h"

namespace frit::passes {

/// Orders, tiles and vectorises a kernel's loops for a CPU.
Schedule schedule_for_cpu(Kernel kernel, const ir::Target& target, LoopContext& context);

}  // namespace frit::passes
