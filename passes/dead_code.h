#pragma once

#include "ir/graph.h"

namespace frit::passes {

/// Drops the nodes of a functional graph that no output needs. Placeholders stay, and so does
/// whatever may raise.
ir::Graph remove_dead_code(ir::Graph graph);

}  // namespace frit::passes
