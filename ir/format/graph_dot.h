#pragma once

#include <string>

#include "ir/graph/graph.h"

namespace frit::ir {

/// The graph in Graphviz's language.
std::string to_dot(const Graph& graph);

}  // namespace frit::ir
