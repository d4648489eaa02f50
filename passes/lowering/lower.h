#pragma once

#include <vector>

#include "ir/graph/graph.h"
#include "ir/program/boundary.h"
#include "passes/loops/stages.h"

namespace frit::passes {

/// Takes a graph of primitives whose library calls have been selected. Gives a stage or a library
/// call for each value that is stored, producers first, and chooses the layout of each temporary:
///
///   y = reduce(exp(x), sum, [1])  ->  for i: y[i] = sum over j of exp(x[n*i + j])
std::vector<Operation> lower(const ir::Graph& graph, const ir::Boundary& boundary,
                             LoopContext& context, ir::BufferId first_input = 0);

}  // namespace frit::passes
