#pragma once

#include "passes/gpu/thread_plan.h"
#include "passes/loops/schedule.h"
#include "passes/loops/sweeps.h"

namespace frit::passes::gpu {

/// What one thread does for one item, in scalars: a copy of each statement for every point that the
/// thread takes in a trip. No thread branches, so all meet at every barrier and shuffle. At a point
/// that is out of range, loads give 0, checks pass, and nothing is stored or accumulated.
Schedule thread_code(const Kernel& kernel, const ThreadPlan& plan, LoopContext& context);

}  // namespace frit::passes::gpu
