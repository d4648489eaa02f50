#include "ir/graph/nesting.h"

#include <memory>

#include "ir/graph/interpret.h"

namespace frit::ir {

Subgraph as_subgraph(Graph graph) {
  return Subgraph(std::make_shared<Graph>(std::move(graph)));
}

std::vector<ValueId> inline_graph(Graph& into, const Graph& graph,
                                  std::span<const ValueId> inputs) {
  ensure(inputs.size() == graph.inputs().size(), "there is a value for each input of a graph");
  return interpret<ValueId>(
      graph, [&](const Node& /*node*/, std::size_t position) { return inputs[position]; },
      [&](const Node& node, const Values<ValueId>& values) { return into.add_copy(node, values); });
}

}  // namespace frit::ir
