#pragma once

#include "passes/loops/assemble.h"

namespace frit::passes {

/// If the call is an attention with a score function, turns that into a kernel. Each item maps one
/// key's dot products with a panel of queries, which fill the lanes, while they are in L1.
///
///     for batch..., panel, key:
///       for lane: tile[key, lane] = f(tile[key, lane], batch..., panel * lanes + lane, key)
void attach_score_kernel(ir::LibraryCall& call, KernelTable& kernels, LoopContext& context);

}  // namespace frit::passes
