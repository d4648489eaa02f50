#pragma once

#include <vector>

#include "ir/boundary.h"
#include "ir/graph.h"
#include "passes/stages.h"

namespace frit::passes {

/// Turns a graph of primitives into a stage or a product for each value that is stored, producers
/// first, and chooses the layout of each temporary.
std::vector<Operation> lower(const ir::Graph& graph, const ir::Boundary& boundary,
                             LoopContext& context);

}  // namespace frit::passes
