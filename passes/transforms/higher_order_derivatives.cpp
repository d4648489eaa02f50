// The derivatives of the primitives that hold graphs. Forward mode gives each a graph that computes
// values and tangents together. In reverse mode, a second call runs the graph's backward pass.

#include <algorithm>
#include <memory>
#include <unordered_map>

#include "ir/base/dtypes.h"
#include "ir/graph/nesting.h"
#include "ir/ops/primitives/control_flow.h"
#include "ir/ops/primitives/transforms.h"
#include "passes/decompositions/rewrite.h"
#include "passes/graph/dead_code.h"
#include "passes/transforms/accumulate.h"
#include "passes/transforms/derivative.h"

namespace frit::passes {
namespace {

using ir::Graph;
using ir::Subgraph;
using ir::Types;
using Call = ir::Call<Value>;

Flags active_outputs(const Subgraph& graph, const Flags& active) {
  return dependent_outputs(graph.graph(), active, Paths::differentiable);
}

Types as_tensors(Types types) {
  for (ir::TensorType& type : types) {
    type.is_number = false;
  }
  return types;
}

/// A graph from the inputs, and then the tangents of the active ones, to the outputs, and then the
/// tangents of the wanted ones.
Subgraph with_tangents(const Subgraph& graph, const Flags& active, const Flags& wanted) {
  const Types types = graph.input_types();
  const auto body = [&](Builder& builder, const ValueList& inputs) {
    const Pushed pushed = push_forward(builder, graph.graph(), part_of(inputs, 0, types.size()),
                                       dealt(part_of(inputs, types.size()), active));
    return joined(pushed.results, chosen(or_zeros(pushed.tangents, pushed.results), wanted));
  };
  return subgraph_of(joined(types, as_tensors(chosen(types, active))), body);
}

/// Splits the results of a call of such a graph.
Pushed split_results(const ValueList& results, const Flags& wanted) {
  return {part_of(results, 0, wanted.size()), dealt(part_of(results, wanted.size()), wanted)};
}

/// A graph from the inputs, and then the cotangents that are given, to the cotangents of the active
/// inputs. It computes again what it needs of the forward pass.
Subgraph backward_pass(const Subgraph& graph, const Flags& active, const Flags& given) {
  const Types types = graph.input_types();
  const auto body = [&](Builder& builder, const ValueList& inputs) {
    const ValueList own = part_of(inputs, 0, types.size());
    const Taped taped = record(builder, graph.graph(), own, active);
    const Tangents found = taped.pullback(dealt(part_of(inputs, types.size()), given));
    return chosen(or_zeros(found, own), active);
  };
  return subgraph_of(joined(types, as_tensors(chosen(graph.output_types(), given))), body);
}

// Branches.

Pushed push_cond(const Call& call, const Tangents& tangents) {
  auto cond = ir::as<prim::Cond>(call);
  const Flags active = part_of(are_present(tangents), 1);
  const Flags wanted =
      either(active_outputs(cond.if_true, active), active_outputs(cond.if_false, active));
  cond.if_true = with_tangents(cond.if_true, active, wanted);
  cond.if_false = with_tangents(cond.if_false, active, wanted);
  cond.operands = joined(cond.operands, present(tangents));
  return split_results(emit_many(cond), wanted);
}

Taped record_cond(const Call& call, const Flags& active) {
  const auto pullback = [call, active](const Tangents& given) {
    auto cond = ir::as<prim::Cond>(call);
    cond.if_true = backward_pass(cond.if_true, part_of(active, 1), are_present(given));
    cond.if_false = backward_pass(cond.if_false, part_of(active, 1), are_present(given));
    cond.operands = joined(cond.operands, present(given));
    return dealt(emit_many(cond), active);
  };
  return {builder_of(call).emit(call), pullback};
}

// Loops in forward mode. Each list of the loop's operands is followed by its tangents.

/// Values, some of which are active.
struct Group {
  ValueList values;
  Tangents tangents;

  [[nodiscard]] ValueList with_tangents() const { return joined(values, present(tangents)); }
};

/// Cuts a loop's operands into its lists, with zeros for a carry that only later has a tangent.
std::vector<Group> groups_of(const std::vector<ValueList>& lists, const Tangents& tangents,
                             const Flags& active) {
  std::vector<Group> groups;
  std::size_t first = 0;
  for (const ValueList& values : lists) {
    const Flags flags = part_of(active, first, values.size());
    const ValueList filled = or_zeros(part_of(tangents, first, values.size()), values);
    groups.push_back({values, dealt(chosen(filled, flags), flags)});
    first += values.size();
  }
  return groups;
}

/// Gives the groups that the inputs of such a loop's graph stand for, as one.
Group regrouped(const ValueList& inputs, const std::vector<Group>& groups) {
  Group all;
  std::size_t first = 0;
  for (const Group& group : groups) {
    const std::size_t count = group.values.size();
    all.values = joined(all.values, part_of(inputs, first, count));
    all.tangents =
        joined(all.tangents, dealt(part_of(inputs, first + count), are_present(group.tangents)));
    first += group.with_tangents().size();
  }
  return all;
}

/// The types of a graph's inputs, as they are once each group has its tangents.
Types grouped_types(const Subgraph& graph, const std::vector<Group>& groups) {
  Types types;
  std::size_t first = 0;
  for (const Group& group : groups) {
    const Types own = part_of(graph.input_types(), first, group.values.size());
    types = joined(joined(types, own), as_tensors(chosen(own, are_present(group.tangents))));
    first += own.size();
  }
  return types;
}

/// The body gives the carry with its tangents, and then the ys with the tangents that are wanted.
Subgraph pushed_body(const Subgraph& body, const std::vector<Group>& groups, const Flags& of_carry,
                     const Flags& of_ys) {
  return subgraph_of(grouped_types(body, groups), [&](Builder& builder, const ValueList& inputs) {
    const Group all = regrouped(inputs, groups);
    const Pushed pushed = push_forward(builder, body.graph(), all.values, all.tangents);
    const ValueList tangents = or_zeros(pushed.tangents, pushed.results);
    const std::size_t count = of_carry.size();
    return joined(
        joined(part_of(pushed.results, 0, count), chosen(part_of(tangents, 0, count), of_carry)),
        joined(part_of(pushed.results, count), chosen(part_of(tangents, count), of_ys)));
  });
}

Pushed push_while(const Call& call, const Tangents& tangents) {
  const auto loop = ir::as<prim::While>(call);
  const Flags active = spread_through_carry(loop.body.graph(), are_present(tangents), 0,
                                            loop.carry.size(), Paths::differentiable);
  const Flags of_carry = part_of(active, 0, loop.carry.size());
  const std::vector<Group> groups = groups_of({loop.carry, loop.captured}, tangents, active);
  const auto keep_going = [&](Builder& builder, const ValueList& inputs) {
    return inline_graph(builder, loop.keep_going.graph(), regrouped(inputs, groups).values);
  };
  const ValueList results =
      emit_many(prim::While{subgraph_of(grouped_types(loop.keep_going, groups), keep_going),
                            pushed_body(loop.body, groups, of_carry, {}), groups[0].with_tangents(),
                            groups[1].with_tangents()});
  return split_results(results, of_carry);
}

Taped record_while(const Call& call, const Flags& /*active*/) {
  const auto refuse = [](const Tangents& /*given*/) -> Tangents {
    fail(Error::Kind::unsupported,
         "reverse mode cannot differentiate a while_loop, or a fori_loop whose bounds are "
         "tensors, because the number of steps to keep is not known. Use scan, or fori_loop with "
         "integer bounds; or use forward mode; or give the loop a custom derivative");
  };
  return {builder_of(call).emit(call), refuse};
}

/// Which inputs of the body are active, given the active operands.
Flags active_in_body(const prim::For<Value>& loop, const Flags& operands) {
  return spread_through_carry(loop.body.graph(), joined({false}, operands), 1, loop.carry.size(),
                              Paths::differentiable);
}

Pushed push_for(const Call& call, const Tangents& tangents) {
  const auto loop = ir::as<prim::For>(call);
  const std::size_t carries = loop.carry.size();
  const Flags active = active_in_body(loop, are_present(tangents));
  const Flags of_carry = part_of(active, 1, carries);
  const Flags of_ys = part_of(active_outputs(loop.body, active), carries);
  const ValueList index{builder_of(call).constant(0, DType::i64)};
  const std::vector<Group> groups =
      groups_of({index, loop.carry, loop.xs, loop.captured}, joined({Tangent()}, tangents), active);
  const ValueList results = emit_many(prim::For{
      pushed_body(loop.body, groups, of_carry, of_ys), loop.count, groups[1].with_tangents(),
      groups[2].with_tangents(), groups[3].with_tangents(), loop.reverse});
  const Pushed carry = split_results(results, of_carry);
  const Pushed ys = split_results(part_of(results, groups[1].with_tangents().size()), of_ys);
  return {joined(carry.results, ys.results), joined(carry.tangents, ys.tangents)};
}

// The counted loop in reverse mode.

/// The forward loop stacks each step's carry, and the results of its library calls. A second loop
/// goes the other way, and computes the rest of each step again ahead of its backward pass. Stacks
/// that it turns out not to read are dead code.
///
/// Both bodies are cut from one graph, which has the forward pass of a step and then its backward.
class ReversedLoop {
 public:
  ReversedLoop(Builder& outer, prim::For<Value> loop, const Flags& active)
      : outer_(outer), loop_(std::move(loop)), active_(active_in_body(loop_, active)) {
    for (const ir::TensorType& type : loop_.body.input_types()) {
      inputs_.push_back(add_input(type));
    }
    step_ = record(builder_, loop_.body.graph(), inputs_, active_);
  }

  ValueList forward() {
    choose_saved();
    Graph body = graph_;
    body.add_output(joined(ids_of(step_.results), saved_));
    prim::For<Value> saving = loop_;
    saving.body = ir::as_subgraph(remove_dead_code(std::move(body)));
    const ValueList results = outer_.emit(ir::call_of(saving));
    stacks_ = part_of(results, step_.results.size());
    return part_of(results, 0, step_.results.size());
  }

  /// The second loop carries the carry's cotangents and the sums of the captured values'. It reads
  /// the stacks, the xs and the cotangents of the ys, and gives those of the xs.
  Tangents backward(const Tangents& given) {
    const std::size_t carries = loop_.carry.size();
    const std::size_t first_captured = 1 + carries + loop_.xs.size();
    const Flags of_carry = part_of(active_, 1, carries);
    const Tangents of_ys = part_of(given, carries);

    ValueList carry = chosen(or_zeros(given, loop_.carry), of_carry);
    ValueList carry_inputs = add_inputs(carry, /*are_stacks=*/false);
    const ValueList ys_inputs = add_inputs(present(of_ys), /*are_stacks=*/true);
    const Tangents found =
        step_.pullback(joined(dealt(carry_inputs, of_carry), dealt(ys_inputs, are_present(of_ys))));
    ValueList next = chosen(or_zeros(part_of(found, 1), part_of(inputs_, 1, carries)), of_carry);

    const Tangents of_captured = part_of(found, first_captured);
    for (const Value& term : present(of_captured)) {
      carry.push_back(outer_.full(term.sizes(), 0, ir::widened(term.dtype())));
      carry_inputs.push_back(add_input(carry.back().type()));
      next.push_back(accumulate({carry_inputs.back(), cast(term, carry.back().dtype())}));
    }
    const Tangents of_xs = part_of(found, 1 + carries, loop_.xs.size());
    if (next.empty() && present(of_xs).empty()) {
      return {};
    }
    graph_.add_output(ids_of(joined(next, present(of_xs))));

    const ValueList sliced = joined(part_of(inputs_, 1 + carries, loop_.xs.size()), ys_inputs);
    const std::vector<ir::ValueId> order =
        joined(joined(ids_of(joined({inputs_.front()}, carry_inputs)), saved_),
               ids_of(joined(sliced, part_of(inputs_, first_captured))));
    const ValueList results = outer_.emit(ir::call_of(prim::For{
        with_inputs(order), loop_.count, carry, joined(joined(stacks_, loop_.xs), present(of_ys)),
        loop_.captured, !loop_.reverse}));
    const ValueList sums = part_of(results, positions_of(of_carry).size());
    return joined(
        joined(dealt(results, of_carry), dealt(part_of(results, carry.size()), are_present(of_xs))),
        dealt(sums, are_present(of_captured)));
  }

 private:
  Value add_input(const ir::TensorType& type) {
    return builder_.placeholder(fmt::format("arg{}", graph_.inputs().size()), type);
  }

  ValueList add_inputs(const ValueList& operands, bool are_stacks) {
    ValueList inputs;
    for (const Value& operand : operands) {
      const ir::Shape sizes(operand.sizes().begin() + (are_stacks ? 1 : 0), operand.sizes().end());
      inputs.push_back(add_input(ir::TensorType::contiguous(operand.dtype(), sizes)));
    }
    return inputs;
  }

  void choose_saved() {
    saved_ = ids_of(part_of(inputs_, 1, loop_.carry.size()));
    Graph closed = graph_;
    closed.add_output({});
    Flags varies(1 + loop_.carry.size() + loop_.xs.size(), true);
    varies.resize(inputs_.size());
    const ir::ValueMap<char> changes = dependent_values(closed, varies, Paths::all);
    for (std::uint32_t index = 0; index < graph_.nodes().size(); ++index) {
      const ir::Node& node = graph_.nodes()[index];
      if (ir::role_of(node.call) == prim::Role::library_call && changes[{index, 0}] != 0) {
        for (std::uint32_t result = 0; result < node.types.size(); ++result) {
          saved_.push_back({index, result});
        }
      }
    }
  }

  /// The graph as a function of these values, which need not be its placeholders.
  [[nodiscard]] Subgraph with_inputs(const std::vector<ir::ValueId>& order) const {
    Types types;
    std::unordered_map<ir::ValueId, std::size_t> positions;
    for (const ir::ValueId value : order) {
      positions.emplace(value, types.size());
      types.push_back(graph_.type_of(value));
    }
    return subgraph_of(types, [&](Builder& builder, const ValueList& inputs) {
      const auto on_input = [&](const ir::Node& /*node*/, std::size_t position) {
        return inputs[positions.at(graph_.inputs()[position])];
      };
      const auto on_call = [&](const ir::Node& node, const Values& values) {
        const auto saved = positions.find({static_cast<std::uint32_t>(graph_.position_of(node))});
        adopt_source(builder, node);
        return saved != positions.end() ? part_of(inputs, saved->second, node.types.size())
                                        : builder.emit(node.call.map(values));
      };
      return ir::interpret<Value>(graph_, on_input, on_call);
    });
  }

  Builder& outer_;
  const prim::For<Value> loop_;
  /// For the inputs of the body.
  const Flags active_;
  Graph graph_{Graph::Form::functional};
  Builder builder_{graph_, Builder::Mode::record};
  ValueList inputs_;
  Taped step_;
  /// Values of the step, and the forward loop's stacks of them.
  std::vector<ir::ValueId> saved_;
  ValueList stacks_;
};

Taped record_for(const Call& call, const Flags& active) {
  const auto loop =
      std::make_shared<ReversedLoop>(builder_of(call), ir::as<prim::For>(call), active);
  return {loop->forward(), [loop](const Tangents& given) { return loop->backward(given); }};
}

// An opaque vmap is the vmap of its derivative. Any other is expanded first.

bool is_opaque(const ir::Call<ir::TensorType>& call) {
  return ir::as<prim::Vmap>(call).is_opaque;
}

Pushed push_vmap(const Call& call, const Tangents& tangents) {
  const auto vmap = ir::as<prim::Vmap>(call);
  const Flags active = are_present(tangents);
  const Flags wanted = active_outputs(vmap.function, active);
  const Flags is_mapped = flags_at(vmap.mapped, active.size());
  return split_results(
      emit_many(prim::Vmap{with_tangents(vmap.function, active, wanted), vmap.size,
                           joined(vmap.operands, present(tangents)),
                           positions_of(joined(is_mapped, chosen(is_mapped, active)))}),
      wanted);
}

Taped record_vmap(const Call& call, const Flags& active) {
  const auto pullback = [call, active](const Tangents& given) {
    const auto vmap = ir::as<prim::Vmap>(call);
    const ValueList operands = joined(vmap.operands, present(given));
    Flags is_mapped = flags_at(vmap.mapped, active.size());
    is_mapped.resize(operands.size(), true);
    // The cotangent of an operand that is not mapped has an axis too many, and so is summed.
    return dealt(emit_many(prim::Vmap{backward_pass(vmap.function, active, are_present(given)),
                                      vmap.size, operands, positions_of(is_mapped)}),
                 active);
  };
  return {builder_of(call).emit(call), pullback};
}

// Checkpoints.

Pushed push_checkpoint(const Call& call, const Tangents& tangents) {
  const auto [function, operands] = ir::as<prim::Checkpoint>(call);
  const Flags active = are_present(tangents);
  const Flags wanted = active_outputs(function, active);
  return split_results(emit_many(prim::Checkpoint{with_tangents(function, active, wanted),
                                                  joined(operands, present(tangents))}),
                       wanted);
}

Taped record_checkpoint(const Call& call, const Flags& active) {
  const auto pullback = [call, active](const Tangents& given) {
    auto [function, operands] = ir::as<prim::Checkpoint>(call);
    // On the operands themselves, the second forward pass would be merged with the first.
    for (const std::int64_t position : positions_of(active)) {
      operands[position] = emit(prim::Contiguous{operands[position]});
    }
    return record(builder_of(call), function.graph(), operands, active).pullback(given);
  };
  return {builder_of(call).emit(call), pullback};
}

// Custom derivatives.

Tangents apply_custom_rule(const Point& at, const Tangents& given) {
  const auto custom = ir::as<prim::CustomDerivative>(at.call);
  Builder& builder = builder_of(at.call);
  if (!positions_of(part_of(at.active, custom.arguments.size(), custom.captured.size())).empty()) {
    fail(Error::Kind::unsupported,
         "a function with a custom derivative is differentiated with respect to a tensor that it "
         "captures, of which its rule says nothing; pass that tensor as an argument");
  }
  ValueList inputs;
  if (custom.is_reverse) {
    const ValueList operands = joined(custom.arguments, custom.captured);
    const ValueList outputs = inline_graph(builder, custom.function.graph(), operands);
    inputs = joined(part_of(outputs, custom.count), or_zeros(given, at.results));
  } else {
    inputs = joined(custom.arguments, or_zeros(given, custom.arguments));
  }
  const ValueList found =
      inline_graph(builder, custom.rule.graph(), joined(inputs, custom.rule_captured));
  return {found.begin(), found.end()};
}

bool has_reverse_rule(const ir::Call<ir::TensorType>& call) {
  return ir::as<prim::CustomDerivative>(call).is_reverse;
}

}  // namespace

std::vector<Derivative> higher_order_derivatives() {
  return {
      {"prim.cond", push_cond, record_cond},
      {"prim.while", push_while, record_while},
      {"prim.for", push_for, record_for},
      {"prim.vmap", push_vmap, record_vmap, is_opaque},
      {"prim.checkpoint", push_checkpoint, record_checkpoint},
      by_vjp("prim.custom_derivative", apply_custom_rule).when(has_reverse_rule),
      by_jvp("prim.custom_derivative", apply_custom_rule),
  };
}

}  // namespace frit::passes
