#pragma once

#include <vector>

#include "ir/graph/graph.h"
#include "ir/program/boundary.h"
#include "passes/loops/stages.h"

namespace frit::passes {

/// Turns a graph of primitives into a stage or a matmul for each value that is stored, producers
/// first, and chooses the layout of each temporary.
std::vector<Operation> lower(const ir::Graph& graph, const ir::Boundary& boundary,
                             LoopContext& context);

}  // namespace frit::passes
