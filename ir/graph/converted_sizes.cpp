#include "ir/graph/converted_sizes.h"

#include <algorithm>
#include <utility>

#include "ir/graph/interpret.h"
#include "ir/graph/nesting.h"

namespace frit::ir {

void convert_sizes(std::vector<Argument>& arguments, const SizeConversion& convert) {
  for (Argument& argument : arguments) {
    if (auto* size = std::get_if<SymInt>(&argument)) {
      *size = convert(*size);
    } else if (auto* sizes = std::get_if<Shape>(&argument)) {
      std::ranges::transform(*sizes, sizes->begin(), convert);
    } else if (auto* subgraph = std::get_if<Subgraph>(&argument)) {
      *subgraph = as_subgraph(with_converted_sizes(subgraph->graph(), convert));
    }
  }
}

Graph with_converted_sizes(const Graph& graph, const SizeConversion& convert) {
  Graph converted(graph.form());
  const auto on_input = [&](const Node& node, std::size_t /*position*/) {
    TensorType type = node.types.front();
    std::ranges::transform(type.sizes, type.sizes.begin(), convert);
    std::ranges::transform(type.strides, type.strides.begin(), convert);
    return converted.add_placeholder(node.name, std::move(type));
  };
  const auto on_call = [&](const Node& node, const Values<ValueId>& values) {
    Call<ValueId> call = node.call.map(values);
    convert_sizes(call.arguments, convert);
    return converted.add_call(std::move(call), node.source);
  };
  converted.add_output(interpret<ValueId>(graph, on_input, on_call));
  return converted;
}

}  // namespace frit::ir
