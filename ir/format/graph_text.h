#pragma once

#include <string>

#include "ir/graph/graph.h"

namespace frit::ir {

/// One line a node, such as `%2: f32[s0, 4] = add(x, %1, alpha=2)  # model.cpp:12`.
std::string to_string(const Graph& graph);

}  // namespace frit::ir
