#include "passes/graph/score_function.h"

#include <algorithm>
#include <map>

#include "ir/graph/match.h"
#include "passes/loops/estimates.h"

namespace frit::passes {
namespace {

namespace prim = ir::prim;
using ir::Graph;
using ir::Primitive;
using ir::Shape;
using ir::ValueId;
using prim::Role;

/// Lowering inlines the whole function, and recurses on its depth.
constexpr std::size_t most_nodes = 192;
/// Attention holds a query in each lane. With fewer, the unfused scores are small and faster.
constexpr double fewest_queries = 8;
constexpr double most_stored_elements = 1 << 24;

double typical_elements(std::span<const ir::SymInt> sizes) {
  double count = 1;
  for (const ir::SymInt& size : sizes) {
    count *= typical(size);
  }
  return count;
}

bool is_inlinable(const ir::Call<ValueId>& call) {
  const Role role = ir::role_of(call);
  return role == Role::elementwise || role == Role::view || role == Role::selection;
}

/// Whether the index algebra may absorb the node, so that it costs nothing to repeat.
bool is_free(const ir::Node& node) {
  const auto primitive = node.call.op->traits.primitive;
  const bool is_linear =
      primitive == Primitive::add || primitive == Primitive::sub || primitive == Primitive::mul;
  return ir::role_of(node.call) == Role::view || node.call.operands.empty() ||
         (is_linear && node.types[0].dtype == DType::i64);
}

/// Whether each element comes from the operands' elements at the same place in row-major order.
bool keeps_positions(const Graph& graph, const ir::Node& node) {
  const Shape& sizes = node.types[0].sizes;
  if (auto permute = ir::match<prim::Permute>(node.call)) {
    const Shape& given = graph.type_of(permute->input).sizes;
    std::erase_if(permute->order, [&](std::int64_t axis) { return given[axis] == 1; });
    return std::ranges::is_sorted(permute->order);
  }
  if (const auto broadcast = ir::match<prim::Broadcast>(node.call)) {
    return std::ranges::is_sorted(broadcast->axes) &&
           ir::known_equal(graph.type_of(broadcast->input).numel(), ir::product(sizes));
  }
  return ir::role_of(node.call) == Role::elementwise ||
         ir::kind_of(node.call) == prim::Kind::reshape;
}

bool could_be_dots(const Graph& graph, ValueId value, const Shape& sizes) {
  const ir::TensorType& type = graph.type_of(value);
  return ir::made_by<prim::Matmul>(graph, value) &&
         std::equal(sizes.end() - 2, sizes.end(), type.sizes.end() - 2, ir::known_equal) &&
         ir::known_equal(type.numel(), ir::product(sizes));
}

}  // namespace

std::optional<ScoreFunction> ScoreFunction::find(const Graph& graph, ValueId scores,
                                                 const Shape& sizes) {
  if (typical(sizes.end()[-2]) < fewest_queries) {
    return std::nullopt;
  }
  const double matrix = typical_elements(std::span(sizes).last(2));
  ScoreFunction function{.scores = scores};
  for (std::vector pending{scores}; !pending.empty();) {
    const ValueId value = pending.back();
    pending.pop_back();
    const ir::Node& node = graph.node_of(value);
    if (!is_inlinable(node.call) ||
        (!is_free(node) && typical_elements(node.types[0].sizes) < matrix)) {
      function.captured.insert(value);
    } else if (function.nodes.insert(value).second) {
      pending.insert(pending.end(), node.call.operands.begin(), node.call.operands.end());
    }
    if (function.nodes.size() > most_nodes) {
      return std::nullopt;
    }
  }

  const auto dots = std::ranges::find_if(
      function.captured, [&](ValueId value) { return could_be_dots(graph, value, sizes); });
  if (dots == function.captured.end() ||
      graph.type_of(*dots).dtype != graph.type_of(scores).dtype) {
    return std::nullopt;
  }
  function.dots = *dots;
  function.captured.erase(dots);
  const auto depends = [&](ValueId operand) {
    return operand == function.dots || function.dependents.contains(operand);
  };
  for (const ValueId value : function.nodes) {
    const ir::Node& node = graph.node_of(value);
    if (std::ranges::any_of(node.call.operands, depends)) {
      if (!keeps_positions(graph, node)) {
        return std::nullopt;
      }
      function.dependents.insert(value);
    }
  }
  return function;
}

ir::Subgraph ScoreFunction::outline(const Graph& graph, const Shape& sizes) const {
  auto body = std::make_shared<Graph>(Graph::Form::functional);
  const ir::TensorType& type = graph.type_of(dots);
  const ValueId input =
      body->add_placeholder("dots", ir::TensorType::contiguous(type.dtype, sizes));
  std::map<ValueId, ValueId> moved;
  for (const ValueId value : captured) {
    moved[value] = body->add_placeholder("captured", graph.type_of(value));
  }
  moved[dots] = body->add_call(ir::call_of(prim::Reshape{input, type.sizes})).front();
  for (const ValueId value : nodes) {
    const auto lookup = [&moved](ValueId operand) { return moved.at(operand); };
    moved[value] = body->add_copy(graph.node_of(value), lookup).front();
  }
  body->add_output(body->add_call(ir::call_of(prim::Reshape{moved.at(scores), sizes})));
  return ir::Subgraph(std::move(body));
}

bool is_worth_storing(const Graph& graph, ValueId bias, const Shape& sizes) {
  while (ir::role_of(graph.node_of(bias).call) == Role::view) {
    bias = graph.node_of(bias).call.operands.front();
  }
  const double shared =
      std::max(typical_elements(std::span(sizes).last(2)), typical_elements(sizes) / 2);
  return !is_inlinable(graph.node_of(bias).call) ||
         typical_elements(graph.type_of(bias).sizes) <= std::min(shared, most_stored_elements);
}

}  // namespace frit::passes
