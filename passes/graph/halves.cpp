#include "passes/graph/halves.h"

#include <algorithm>

namespace frit::passes {
namespace {

using ir::ValueId;

/// Bounds the search behind one operand.
constexpr int most_visited_nodes = 48;

bool is_zero(const ir::Argument& value) {
  const auto* real = std::get_if<double>(&value);
  const auto* integer = std::get_if<ir::SymInt>(&value);
  return (real != nullptr && *real == 0) || (integer != nullptr && *integer == 0);
}

bool is_widened(const ir::Graph& graph, ValueId value, DType half, int& budget) {
  const ir::Call<ValueId>& call = graph.node_of(value).call;
  if (--budget < 0) {
    return false;
  }
  if (const auto cast = ir::match<prim::Cast>(call)) {
    return graph.type_of(cast->input).dtype == half;
  }
  if (const auto constant = ir::match<prim::Constant>(call)) {
    return is_zero(constant->value);
  }
  const prim::Role role = ir::role_of(call);
  // The operands that are not f32 are a gather's indices.
  return (role == prim::Role::view || role == prim::Role::selection) &&
         std::ranges::all_of(call.operands, [&](ValueId operand) {
           return graph.type_of(operand).dtype != DType::f32 ||
                  is_widened(graph, operand, half, budget);
         });
}

Value in_half(const ir::Graph& graph, ValueId value, DType half, const Values& values) {
  const ir::Call<ValueId>& call = graph.node_of(value).call;
  if (graph.type_of(value).dtype != DType::f32) {
    return values(value);
  }
  if (const auto widening = ir::match<prim::Cast>(call)) {
    return values(widening->input);
  }
  if (ir::kind_of(call) == prim::Kind::constant) {
    return cast(values(value), half);
  }
  const auto narrow = [&](ValueId operand) { return in_half(graph, operand, half, values); };
  return values(value).builder().emit(call.map(narrow)).front();
}

}  // namespace

std::optional<DType> half_behind(const ir::Graph& graph, ValueId value) {
  for (const DType half : {DType::bf16, DType::f16}) {
    int budget = most_visited_nodes;
    if (graph.type_of(value).dtype == DType::f32 && is_widened(graph, value, half, budget)) {
      return half;
    }
  }
  return std::nullopt;
}

Value narrowed(const ir::Graph& graph, ValueId value, const Values& values) {
  const std::optional<DType> half = half_behind(graph, value);
  return half ? in_half(graph, value, *half, values) : values(value);
}

bool suits_bf16_dot_products(const Candidate& call) {
  const std::vector<ValueId>& operands = call.node.call.operands;
  return call.target.has(ir::Target::Feature::avx512_bf16) &&
         half_behind(call.graph, operands[0]) == DType::bf16 &&
         half_behind(call.graph, operands[1]) == DType::bf16;
}

}  // namespace frit::passes
