#include "passes/decompose.h"

#include "passes/decompositions/table.h"
#include "passes/value.h"

namespace frit::passes {
namespace {

std::vector<ir::ValueId> ids_of(const std::vector<Value>& values) {
  std::vector<ir::ValueId> ids;
  ids.reserve(values.size());
  for (const Value& value : values) {
    ids.push_back(value.id());
  }
  return ids;
}

}  // namespace

ir::Graph decompose(const ir::Graph& functional, const ir::Target& target) {
  ir::Graph graph(ir::Graph::Form::functional);
  Builder builder(graph, Builder::Mode::decompose, target);
  std::vector<std::vector<Value>> results;
  const auto replacement = [&](ir::ValueId value) { return results[value.node][value.result]; };

  for (const ir::Node& node : functional.nodes()) {
    builder.set_source(node.source);
    switch (node.kind) {
      case ir::Node::Kind::placeholder:
        results.push_back({builder.placeholder(node.name, node.types.front())});
        break;
      case ir::Node::Kind::call:
        results.push_back(builder.emit(node.call.map(replacement)));
        break;
      case ir::Node::Kind::output:
        graph.add_output(ids_of(node.call.map(replacement).operands));
        break;
    }
  }
  return graph;
}

ir::Graph expand_once(const ir::Call<ir::TensorType>& call) {
  ir::Graph graph;
  Builder builder(graph, Builder::Mode::record);
  const auto placeholder = [&](const ir::TensorType& type) {
    return builder.placeholder({}, type);
  };
  graph.add_output(ids_of(apply_decomposition(builder, call.map(placeholder))));
  return graph;
}

}  // namespace frit::passes
