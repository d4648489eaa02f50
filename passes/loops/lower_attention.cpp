#include "passes/loops/lower_attention.h"

#include "passes/loops/elements.h"

namespace frit::passes {
namespace {

using Rules = ir::Attention::Rules;
using Optional = std::optional<ir::ValueId>;

Rules rules_of(const ir::Graph& graph, const ir::Call<ir::ValueId>& call) {
  Rules rules{.is_causal = call.get<bool>(4),
              .scale = call.get<std::optional<double>>(5),
              .is_backward = call.op->name == "prim.attention_backward"};
  if (const auto bias = call.get<Optional>(3)) {
    const bool is_boolean = graph.type_of(*bias).dtype == DType::boolean;
    rules.bias = is_boolean ? Rules::Bias::boolean : Rules::Bias::real;
  }
  if (!rules.is_backward) {
    rules.fill = call.get<Optional>(6) ? std::optional(call.get<double>(7)) : std::nullopt;
    rules.zeroes_masked_rows = call.get<bool>(8);
  }
  return rules;
}

}  // namespace

bool is_attention(const ir::Node& node) {
  return node.kind == ir::Node::Kind::call && node.call.op->name.starts_with("prim.attention");
}

ir::LibraryCall attention_call(const ir::Graph& graph, const ir::Node& node, ir::Strided result) {
  const ir::Shape query = canonical_sizes(graph.type_of(node.call.operands[0]).sizes);
  const ir::Shape value = canonical_sizes(graph.type_of(node.call.operands[2]).sizes);
  const ir::BufferId buffer = result.buffer;
  return {.work = ir::Attention{.rules = rules_of(graph, node.call),
                                .key_heads = value.end()[-3],
                                .queries = query.end()[-2],
                                .keys = value.end()[-2],
                                .width = query.back(),
                                .value_width = value.back(),
                                .results = {std::move(result)}},
          .dtype = node.types[0].dtype,
          .batch = {query.begin(), query.end() - 2},
          .result = buffer};
}

ir::Axes tokens_before_heads(ir::Axes order) {
  if (order.size() >= 4) {
    std::swap(order.end()[-3], order.end()[-2]);
  }
  return order;
}

}  // namespace frit::passes
