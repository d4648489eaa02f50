#pragma once

#include <vector>

#include "passes/loops/assemble.h"

namespace frit::passes::gpu {

/// A stable merge sort. Each key has a thread, which finds its place by counting, with a bisection,
/// the keys of the other runs that go before it. Tiles are sorted in shared memory, and longer rows
/// take a launch for each further merge.
ir::Steps sort_launches(const ir::LibraryCall& library_call, KernelTable& kernels,
                        LoopContext& context);

}  // namespace frit::passes::gpu
