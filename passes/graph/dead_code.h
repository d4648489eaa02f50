#pragma once

#include "ir/graph/graph.h"

namespace frit::passes {

/// Drops the nodes of a functional graph that no output needs. Placeholders stay, and so does
/// whatever may raise.
ir::Graph remove_dead_code(ir::Graph graph);

/// Clears the source of each node that no output needs. If `simplify` then merges such a node with
/// a live one, the result has the live one's source.
void forget_sources_of_dead_code(ir::Graph& graph);

}  // namespace frit::passes
