#pragma once

#include "ir/base/target.h"
#include "passes/loops/schedule.h"
#include "passes/loops/sweeps.h"

namespace frit::passes {

/// Orders, tiles and vectorises a kernel's loops for a CPU, by running the other passes of this
/// folder.
///
///     for i < 5000: y[i] = -x[i]   ->   parallel t < 3:
///                                         for j < min(2048, 5000 - 2048*t) in 4 x 8 lanes: ...
Schedule schedule_for_cpu(Kernel kernel, const ir::Target& target, LoopContext& context);

}  // namespace frit::passes
