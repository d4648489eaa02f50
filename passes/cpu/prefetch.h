#pragma once

#include "passes/cpu/vector_plan.h"

namespace frit::passes {

/// Adds prefetches to a kernel's sweeps, in the cases that hardware prefetchers miss.
///
/// - A kernel of several sweeps, such as a softmax, leaves memory idle while it computes. So its
///   busiest sweep fetches this row for the later sweeps, and the next row for the earlier ones.
/// - A sweep that walks down columns, as in `sum(x, 0)`, fetches the next columns of each row.
/// - A sweep that walks through indices, as in `embedding_bag`, fetches the rows of later ones.
void add_prefetches(Kernel& kernel, const VectorPlan& plan, const LoopContext& context);

/// Adds to the body of a square tile the prefetches for the next tile in the direction of `along`.
ir::Block with_next_tile_prefetched(ir::Block body, const ir::SymInt& across,
                                    const ir::SymInt& along, std::int64_t side);

}  // namespace frit::passes
