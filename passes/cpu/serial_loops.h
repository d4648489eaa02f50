#pragma once

#include "passes/loops/schedule.h"
#include "passes/serial/lower_serial.h"

namespace frit::passes {

/// Schedules a loop that has become one kernel. The last batch axis fills the lanes, and an item is
/// one step of it, which goes through all of the loop's iterations with its state in registers:
///
///     parallel i0 < 625:
///       for i1 < 32 in 4 x 8 lanes:
///         first acc0 = x[32*i0 + i1]
///         repeat for i2 < 1000: ...
Schedule schedule_serial_loop(serial::UnrolledLoop loop, LoopContext& context);

}  // namespace frit::passes
