#pragma once

#include "ir/base/target.h"
#include "passes/loops/schedule.h"
#include "passes/loops/sweeps.h"

namespace frit::passes {

/// Orders, tiles and vectorises a kernel's loops for a CPU.
Schedule schedule_for_cpu(Kernel kernel, const ir::Target& target, LoopContext& context);

}  // namespace frit::passes
