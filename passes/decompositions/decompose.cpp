#include "passes/decompositions/decompose.h"

#include "ir/graph/nesting.h"
#include "passes/decompositions/rewrite.h"
#include "passes/decompositions/table.h"

namespace frit::passes {

ir::Graph decompose(const ir::Graph& functional) {
  // The builder decomposes whatever it is given that is not a primitive.
  return rewrite(functional, [](Builder& builder, const ir::Node& node, const Values& values) {
    return builder.emit(ir::with_graphs(node.call.map(values), decompose));
  });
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
