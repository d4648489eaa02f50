#pragma once

#include <functional>
#include <vector>

#include "ir/graph/graph.h"

namespace frit::ir {

using SizeConversion = std::function<SymInt(const SymInt&)>;

/// Passes every integer among a call's arguments through `convert`, those in its graphs included.
void convert_sizes(std::vector<Argument>& arguments, const SizeConversion& convert);

/// The same for each call of a graph, and for the types of its inputs.
Graph with_converted_sizes(const Graph& graph, const SizeConversion& convert);

}  // namespace frit::ir
