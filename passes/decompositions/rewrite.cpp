#include "passes/decompositions/rewrite.h"

namespace frit::passes {

ir::Graph rewrite(const ir::Graph& graph, const ir::Target& target, const CallRewrite& on_call) {
  ir::Graph result(ir::Graph::Form::functional);
  Builder builder(result, Builder::Mode::decompose, target);
  const auto copy_input = [&](const ir::Node& node, std::size_t /*position*/) {
    return builder.placeholder(node.name, node.types.front());
  };
  const auto emit_call = [&](const ir::Node& node, const Values& values) {
    builder.set_source(node.source);
    return on_call(builder, node, values);
  };
  result.add_output(ids_of(ir::interpret<Value>(graph, copy_input, emit_call)));
  return result;
}

std::vector<ir::ValueId> ids_of(const std::vector<Value>& values) {
  std::vector<ir::ValueId> ids;
  ids.reserve(values.size());
  for (const Value& value : values) {
    ids.push_back(value.id());
  }
  return ids;
}

}  // namespace frit::passes
