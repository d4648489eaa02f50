#pragma once

#include "ir/graph/graph.h"

namespace frit::ir {

/// Raises an internal error that names the node, if the graph breaks a rule of its form or gives a
/// primitive a dtype that it does not take. Shapes are checked earlier, as each node is added.
/// Graphs that are arguments of its calls are verified too.
void verify(const Graph& graph);

}  // namespace frit::ir
