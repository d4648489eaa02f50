// The batching rules of branches, loops and checkpoints.

#include <algorithm>

#include "ir/ops/primitives/control_flow.h"
#include "ir/ops/primitives/transforms.h"
#include "passes/transforms/batching.h"

namespace frit::passes {
namespace {

using ir::Subgraph;
using Call = ir::Call<Batched>;
using InnerBody = std::function<ValueList(const Batch& inner, const BatchedList& inputs)>;

/// A graph that takes the inputs of `graph`, of which those flagged are batched, and then the mask
/// of the live ones if there is one.
Subgraph nested(const Batch& batch, const Subgraph& graph, const Flags& inputs,
                const InnerBody& body) {
  ir::Types types = graph.input_types();
  for (const std::int64_t position : positions_of(inputs)) {
    types[position] = ir::stack_of(types[position], batch.size);
  }
  if (batch.live) {
    types.push_back(batch.live->type());
  }
  return subgraph_of(types, [&](Builder& builder, const ValueList& values) {
    const Batch inner{builder, batch.size, batch.next,
                      batch.live ? std::optional(values.back()) : std::nullopt};
    return body(inner, as_batched(part_of(values, 0, inputs.size()), inputs));
  });
}

/// The last operands of a call of such a graph.
ValueList with_mask(const Batch& batch, const ValueList& operands) {
  return batch.live ? joined(operands, {*batch.live}) : operands;
}

/// Gives the batch axis to those that are flagged, which include all that have it.
ValueList spread_flagged(const Batch& batch, const BatchedList& list, const Flags& flags) {
  ValueList values;
  for (const Batched& each : list) {
    values.push_back(flags[values.size()] ? batch.spread(each) : each.value);
  }
  return values;
}

Subgraph batched_graph(const Batch& batch, const Subgraph& graph, const Flags& inputs,
                       const Flags& outputs) {
  return nested(batch, graph, inputs, [&](const Batch& inner, const BatchedList& values) {
    return spread_flagged(inner, inner.apply(graph.graph(), values), outputs);
  });
}

Flags batched_outputs(const Subgraph& graph, const Flags& inputs) {
  return dependent_outputs(graph.graph(), inputs, Paths::all);
}

/// Whether running the graph on values that it was not meant for could raise, or never end.
bool is_hazardous(const Subgraph& graph) {
  return graph.may_raise() || std::ranges::any_of(graph.graph().nodes(), [](const ir::Node& node) {
           const auto is_hazard = [](const Subgraph* inner) { return is_hazardous(*inner); };
           return ir::kind_of(node.call) == prim::Kind::while_loop ||
                  std::ranges::any_of(node.call.subgraphs(), is_hazard);
         });
}

/// The same batch, of which only those flagged, if they were live, still are.
Batch restricted(const Batch& batch, const Value& flags) {
  return {batch.builder, batch.size, batch.next, batch.live ? flags & *batch.live : flags};
}

Value any_of(const Value& flags) {
  return emit(prim::Reduce{flags, ir::Reduction::max, {0}});
}

ValueList select_each(const Batch& batch, const Value& flags, const BatchedList& if_true,
                      const BatchedList& if_false) {
  ValueList results;
  for (std::size_t index = 0; index < if_true.size(); ++index) {
    const Value first = batch.spread(if_true[index]);
    results.push_back(emit(ir::Primitive::select,
                           {lined_up(flags, first), first, batch.spread(if_false[index])}));
  }
  return results;
}

/// Choosing between results is fine for values, but would let the NaNs of the side that was not
/// taken into their derivatives.
BatchedList deferred(const Batch& batch, const Call& call, const ir::Types& types) {
  return batch.defer({call.op, types, call.arguments}, call.operands);
}

/// The results of a branch, which are right for those of the batch that are flagged.
BatchedList take_branch(const Batch& batch, const Value& flags, const Subgraph& branch,
                        const BatchedList& operands) {
  const Batch taking = restricted(batch, flags);
  const Flags inputs = are_batched(operands);
  const Flags outputs = batched_outputs(branch, inputs);
  const Subgraph taken = batched_graph(taking, branch, inputs, outputs);
  const ValueList values = with_mask(taking, values_of(operands));
  if (!is_hazardous(taken)) {
    return as_batched(inline_graph(batch.builder, taken.graph(), values), outputs);
  }
  // What does not depend on the batch ignores the mask, so a branch that none takes is skipped.
  const auto give_zeros = [&](Builder& builder, const ValueList& /*inputs*/) {
    ValueList results;
    for (const ir::TensorType& type : taken.output_types()) {
      results.push_back(zeros(builder, type));
    }
    return results;
  };
  const Subgraph skipped = subgraph_of(taken.input_types(), give_zeros);
  return as_batched(emit_many(prim::Cond{any_of(values.back()), taken, skipped, values}), outputs);
}

BatchedList batch_cond(const Batch& batch, const Call& call) {
  const auto [pred, if_true, if_false, operands] = ir::as<prim::Cond>(call);
  if (pred.is_batched && batch.next == Next::differentiation) {
    const auto flag = ir::TensorType::contiguous(DType::boolean, {});
    return deferred(batch, call, joined({flag}, if_true.input_types()));
  }
  if (pred.is_batched) {
    const BatchedList first = take_branch(batch, pred.value, if_true, operands);
    const BatchedList second = take_branch(batch, ~pred.value, if_false, operands);
    return all_batched(select_each(batch, pred.value, first, second));
  }
  const Flags inputs = are_batched(operands);
  const Flags outputs = either(batched_outputs(if_true, inputs), batched_outputs(if_false, inputs));
  return as_batched(emit_many(prim::Cond{pred.value, batched_graph(batch, if_true, inputs, outputs),
                                         batched_graph(batch, if_false, inputs, outputs),
                                         with_mask(batch, values_of(operands))}),
                    outputs);
}

/// The loop runs until none of the batch keeps going, and each keeps its carry once it has stopped.
BatchedList batch_uneven_while(const Batch& batch, const prim::While<Batched>& loop) {
  const Flags of_carry(loop.carry.size(), true);
  const Flags inputs = joined(of_carry, are_batched(loop.captured));
  const auto going = [&](const Batch& inner, const BatchedList& values) {
    return restricted(inner, inner.spread(inner.apply(loop.keep_going.graph(), values).front()));
  };
  const auto keep_going = [&](const Batch& inner, const BatchedList& values) {
    return ValueList{any_of(going(inner, values).live.value())};
  };
  const auto body = [&](const Batch& inner, const BatchedList& values) {
    const Batch rest = going(inner, values);
    return select_each(inner, rest.live.value(), rest.apply(loop.body.graph(), values), values);
  };
  return all_batched(emit_many(prim::While{
      nested(batch, loop.keep_going, inputs, keep_going), nested(batch, loop.body, inputs, body),
      spread_flagged(batch, loop.carry, of_carry), with_mask(batch, values_of(loop.captured))}));
}

BatchedList batch_while(const Batch& batch, const Call& call) {
  const auto loop = ir::as<prim::While>(call);
  const Flags inputs = spread_through_carry(loop.body.graph(), are_batched(call.operands), 0,
                                            loop.carry.size(), Paths::all);
  if (batched_outputs(loop.keep_going, inputs).front()) {
    return batch.next == Next::differentiation ? deferred(batch, call, loop.body.input_types())
                                               : batch_uneven_while(batch, loop);
  }
  const Flags of_carry = part_of(inputs, 0, loop.carry.size());
  return as_batched(emit_many(prim::While{batched_graph(batch, loop.keep_going, inputs, {false}),
                                          batched_graph(batch, loop.body, inputs, of_carry),
                                          spread_flagged(batch, loop.carry, of_carry),
                                          with_mask(batch, values_of(loop.captured))}),
                    of_carry);
}

/// The loop's axis comes before the batch's while it runs.
BatchedList with_axes_swapped(BatchedList stacks) {
  for (auto& [value, is_batched] : stacks) {
    value = is_batched ? call("transpose", value, 0, 1) : value;
  }
  return stacks;
}

BatchedList batch_for(const Batch& batch, const Call& call) {
  const auto loop = ir::as<prim::For>(call);
  const std::size_t carries = loop.carry.size();
  const Flags inputs = spread_through_carry(
      loop.body.graph(), joined({false}, are_batched(call.operands)), 1, carries, Paths::all);
  const Flags of_carry = part_of(inputs, 1, carries);
  const Flags outputs = joined(of_carry, part_of(batched_outputs(loop.body, inputs), carries));
  const prim::For<Value> batched{
      batched_graph(batch, loop.body, inputs, outputs), loop.count,
      spread_flagged(batch, loop.carry, of_carry),      values_of(with_axes_swapped(loop.xs)),
      with_mask(batch, values_of(loop.captured)),       loop.reverse};
  const BatchedList results = as_batched(emit_many(batched), outputs);
  return joined(part_of(results, 0, carries), with_axes_swapped(part_of(results, carries)));
}

BatchedList batch_checkpoint(const Batch& batch, const Call& call) {
  const auto [function, operands] = ir::as<prim::Checkpoint>(call);
  const Flags inputs = are_batched(operands);
  const Flags outputs = batched_outputs(function, inputs);
  return as_batched(emit_many(prim::Checkpoint{batched_graph(batch, function, inputs, outputs),
                                               with_mask(batch, values_of(operands))}),
                    outputs);
}

}  // namespace

std::vector<BatchingRule> higher_order_batching_rules() {
  return {
      {"prim.cond", batch_cond},
      {"prim.while", batch_while},
      {"prim.for", batch_for},
      {"prim.checkpoint", batch_checkpoint},
  };
}

}  // namespace frit::passes
