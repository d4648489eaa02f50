#include "passes/decompositions/rewrite.h"

namespace frit::passes {

ir::Graph rewrite(const ir::Graph& graph, const CallRewrite& on_call) {
  ir::Graph result(ir::Graph::Form::functional);
  Builder builder(result, Builder::Mode::decompose);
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

ir::Graph replace_calls(const ir::Graph& graph, const Replacements& replacements) {
  return rewrite(graph, [&](Builder& builder, const ir::Node& node, const Values& values) {
    const auto found = replacements.find(&node);
    return found != replacements.end() ? found->second(values)
                                       : builder.emit(node.call.map(values));
  });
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
