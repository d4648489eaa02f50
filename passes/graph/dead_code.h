#pragma once

#include "ir/graph/graph.h"

namespace frit::passes {

/// Drops the nodes of a functional graph that no output needs. Placeholders stay, and so does
/// whatever may raise.
ir::Graph remove_dead_code(ir::Graph graph);

/// So that an unused node takes no credit for the live ones that are merged with it.
void forget_sources_of_dead_code(ir::Graph& graph);

}  // namespace frit::passes
