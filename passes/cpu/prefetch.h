#pragma once

#include "passes/cpu/vector_plan.h"

namespace frit::passes {

/// A kernel of several sweeps waits for memory in its first and last, and leaves memory idle in
/// between. This has the sweep that computes most fetch what the others are about to need: this
/// row of the later ones, and the next row of the earlier ones.
void add_prefetches(Kernel& kernel, const VectorPlan& plan);

/// For a square tile whose successor lies further `along`, fetches that one while this is in hand.
ir::Block with_next_tile_prefetched(ir::Block body, const ir::SymInt& across,
                                    const ir::SymInt& along, std::int64_t side);

}  // namespace frit::passes
