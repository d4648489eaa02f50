#pragma once

#include <cstdint>
#include <span>

#include "runtime/core/machine_code.h"
#include "runtime/core/threads.h"

namespace frit::runtime {

/// Runs the items of a kernel that has a recurrence, and so may take any time or never end. There
/// is a worker for each fault, which `run_items` must pass to the kernel. All workers stop early if
/// a check fails in one of them, or if the check for interrupts throws. That error is rethrown.
void run_watched(std::int64_t items, int threads, std::span<Fault> faults, RangeBody run_items);

}  // namespace frit::runtime
