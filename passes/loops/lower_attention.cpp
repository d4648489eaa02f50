#include "passes/loops/lower_attention.h"

#include "passes/loops/elements.h"

namespace frit::passes {
namespace {

namespace prim = ir::prim;
using Rules = ir::Attention::Rules;

Rules::Bias bias_of(const ir::Graph& graph, std::optional<ir::ValueId> bias) {
  if (!bias) {
    return Rules::Bias::none;
  }
  return graph.type_of(*bias).dtype == DType::boolean ? Rules::Bias::boolean : Rules::Bias::real;
}

/// The call itself or, for a backward pass, the attention whose gradients it gives.
prim::Attention<ir::ValueId> forward_of(const ir::Call<ir::ValueId>& call) {
  if (const auto backward = ir::match<prim::AttentionBackward>(call)) {
    return {backward->query, backward->key,       backward->value,
            backward->bias,  backward->is_causal, backward->scale};
  }
  return ir::as<prim::Attention>(call);
}

}  // namespace

bool is_attention(const ir::Node& node) {
  const prim::Kind kind = ir::kind_of(node.call);
  return kind == prim::Kind::attention || kind == prim::Kind::attention_backward;
}

ir::LibraryCall attention_call(const ir::Graph& graph, const ir::Node& node, ir::Strided result) {
  const prim::Attention forward = forward_of(node.call);
  const Rules rules{.bias = bias_of(graph, forward.bias),
                    .fill = forward.allowed ? std::optional(forward.fill) : std::nullopt,
                    .is_causal = forward.is_causal,
                    .scale = forward.scale,
                    .zeroes_masked_rows = forward.zeroes_masked_rows,
                    .is_backward = ir::kind_of(node.call) == prim::Kind::attention_backward};
  const ir::Shape query = canonical_sizes(graph.type_of(forward.query).sizes);
  const ir::Shape value = canonical_sizes(graph.type_of(forward.value).sizes);
  const DType dtype = node.types[0].dtype;
  const DType of_keys = graph.type_of(forward.key).dtype;
  const ir::BufferId buffer = result.buffer;
  return {.work = ir::Attention{.rules = rules,
                                .key_heads = value.end()[-3],
                                .queries = query.end()[-2],
                                .keys = value.end()[-2],
                                .width = query.back(),
                                .value_width = value.back(),
                                .results = {std::move(result)},
                                .narrow_keys =
                                    of_keys != dtype ? std::optional(of_keys) : std::nullopt},
          .dtype = dtype,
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
