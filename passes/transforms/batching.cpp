#include "passes/transforms/batching.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "ir/graph/nesting.h"
#include "ir/ops/axes.h"
#include "ir/ops/primitives/transforms.h"
#include "passes/transforms/derivative.h"
#include "passes/transforms/linalg_rules.h"

namespace frit::passes {
namespace {

constexpr std::array families = {primitive_batching_rules, higher_order_batching_rules,
                                 linalg_batching_rules};

/// Null if there is none.
auto rule_of(ir::Op op) {
  // It is never destroyed, because another thread may be compiling when the process exits.
  static const auto& table = *new auto([] {
    std::unordered_map<ir::Op, BatchingRule> by_op;
    for (const auto family : families) {
      for (const BatchingRule& rule : family()) {
        ensure(by_op.emplace(ir::op_named(rule.op), rule).second, "an op has one batching rule");
      }
    }
    return by_op;
  }());
  if (const auto found = table.find(op); found != table.end()) {
    return found->second.apply;
  }
  return op->traits.role == prim::Role::elementwise ? over_leading_axes : nullptr;
}

/// A batch of numbers is a tensor. That is harmless, since only primitives are applied to it.
Batched declared(const Batched& x, const ir::TensorType& type) {
  return x.is_batched ? x : Batched{as_declared(x.value, type)};
}

BatchedList batch_graph(const Batch& batch, const ir::Graph& graph, const BatchedList& inputs,
                        const Origin& outer);

BatchedList batch_call(const Batch& batch, const ir::Graph& graph, const ir::Node& node,
                       const ir::Call<Batched>& call, const Origin& origin) {
  origin.apply_to(batch.builder);
  if (std::ranges::none_of(call.operands, &Batched::is_batched)) {
    const ValueList results = batch.builder.emit(call.map(std::mem_fn(&Batched::value)));
    return as_batched(results, Flags(results.size()));
  }
  if (const auto rule = rule_of(call.op)) {
    return rule(batch, call);
  }
  const auto types = node.call.map([&](ir::ValueId operand) { return graph.type_of(operand); });
  if (batch.next == Next::differentiation && find_derivative(types) != nullptr) {
    return batch.defer(types, call.operands);
  }
  if (const auto simpler = simpler_form(graph, node, values_of(call.operands), batch.next)) {
    return batch_graph(batch, *simpler, call.operands, origin);
  }
  origin.refuse("vmap cannot batch the op");
}

BatchedList batch_graph(const Batch& batch, const ir::Graph& graph, const BatchedList& inputs,
                        const Origin& outer) {
  const auto on_input = [&](const ir::Node& node, std::size_t position) {
    return declared(inputs.at(position), node.types.front());
  };
  const auto on_call = [&](const ir::Node& node, const ir::Values<Batched>& values) {
    BatchedList results =
        batch_call(batch, graph, node, node.call.map(values), outer.entered(node));
    std::ranges::transform(results, node.types, results.begin(), declared);
    return results;
  };
  return ir::interpret<Batched>(graph, on_input, on_call);
}

}  // namespace

BatchedList Batch::apply(const ir::Graph& graph, const BatchedList& inputs) const {
  return batch_graph(*this, graph, inputs, {});
}

Value Batch::spread(const Batched& x) const {
  if (x.is_batched) {
    return x.value;
  }
  const Value& value = x.value;
  return emit(
      prim::Broadcast{value, joined({size}, value.sizes()), ir::axis_range(1, value.rank() + 1)});
}

ir::Call<Value> Batch::spread(const ir::Call<Batched>& call) const {
  return call.map([this](const Batched& operand) { return spread(operand); });
}

BatchedList Batch::defer(const ir::Call<ir::TensorType>& call, const BatchedList& operands) const {
  const ir::Subgraph function = ir::as_subgraph(graph_of(call));
  return all_batched(emit_many(prim::Vmap{.function = function,
                                          .size = size,
                                          .operands = values_of(operands),
                                          .mapped = positions_of(are_batched(operands)),
                                          .is_opaque = true}));
}

BatchedList as_batched(const ValueList& values, const Flags& are_batched) {
  BatchedList list;
  for (const Value& value : values) {
    list.push_back({value, are_batched.at(list.size())});
  }
  return list;
}

BatchedList all_batched(const ValueList& values) {
  return as_batched(values, Flags(values.size(), true));
}

ValueList values_of(const BatchedList& list) {
  ValueList values;
  std::ranges::transform(list, std::back_inserter(values), &Batched::value);
  return values;
}

Flags are_batched(const BatchedList& list) {
  Flags flags;
  std::ranges::transform(list, std::back_inserter(flags), &Batched::is_batched);
  return flags;
}

Value lined_up(const Value& vector, const Value& x) {
  return emit(prim::Broadcast{vector, x.sizes(), {0}});
}

BatchedList over_leading_axes(const Batch& batch, const ir::Call<Batched>& call) {
  return all_batched(batch.builder.emit(batch.spread(call)));
}

}  // namespace frit::passes
