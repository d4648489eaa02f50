#include "passes/lowering/lower_attention.h"

#include <limits>
#include <numeric>

#include "passes/lowering/elements.h"

namespace frit::passes {
namespace {

namespace prim = ir::prim;
using Rules = ir::Attention::Rules;

/// The size of a block that is longer than any axis.
constexpr std::int64_t whole_axis = std::int64_t{1} << 40;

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

/// The length of the aligned runs along an axis in which an expression is surely constant. It is
/// 0 if the expression does not depend on the axis.
std::int64_t run_length(ir::Expr value, const ir::SymInt& axis) {
  std::int64_t length = 0;
  for (const ir::Expr part : ir::reachable({&value, 1})) {
    for (const ir::Term& term : part->index.terms()) {
      for (const auto& factor : term.factors) {
        const bool divides = factor->kind == ir::Atom::Kind::quotient && factor->left == axis &&
                             factor->right.is_constant();
        if (ir::depends_on(ir::SymInt(0, {{1, {factor}}}), axis)) {
          length = std::gcd(length, divides ? factor->right.constant() : 1);
        }
      }
    }
  }
  return length;
}

}  // namespace

std::optional<std::array<std::int64_t, 2>> blocks_of_mask(const ir::Node& node, ir::ValueId operand,
                                                          Elements& elements,
                                                          LoopContext& context) {
  constexpr std::int64_t fewest_keys = 8;
  const prim::Attention forward = forward_of(node.call);
  if (forward.allowed != operand || forward.fill != -std::numeric_limits<double>::infinity() ||
      std::ranges::count(node.call.operands, operand) > 1) {
    return std::nullopt;
  }
  const ir::Shape index = context.new_index(elements.sizes_of(operand));
  const ir::Expr is_allowed = elements.at(operand, index);
  const auto length_along = [&](const ir::SymInt& axis) {
    const std::int64_t length = axis.is_constant() ? 0 : run_length(is_allowed, axis);
    return length == 0 ? whole_axis : length;
  };
  const std::array blocks{length_along(index.end()[-2]), length_along(index.back())};
  // A plain attention with few queries has a faster way, which takes no blocks.
  const bool has_blocks =
      blocks[1] == whole_axis ? forward.score_function.has_value() : blocks[1] >= fewest_keys;
  return has_blocks ? std::optional(blocks) : std::nullopt;
}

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
                    .is_backward = ir::kind_of(node.call) == prim::Kind::attention_backward,
                    .gives_statistics = forward.gives_statistics};
  const ir::Shape query = canonical_sizes(graph.type_of(forward.query).sizes);
  const ir::Shape value = canonical_sizes(graph.type_of(forward.value).sizes);
  const DType dtype = node.types[0].dtype;
  const DType of_keys = graph.type_of(forward.key).dtype;
  const ir::BufferId buffer = result.buffer;
  return {
      .work = ir::Attention{.rules = rules,
                            .key_heads = value.end()[-3],
                            .queries = query.end()[-2],
                            .keys = value.end()[-2],
                            .width = query.back(),
                            .value_width = value.back(),
                            .results = {std::move(result)},
                            .narrow_keys = of_keys != dtype ? std::optional(of_keys) : std::nullopt,
                            .score_function = forward.score_function},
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
