#include "passes/transforms/expand.h"

#include <algorithm>

#include "ir/graph/nesting.h"
#include "ir/ops/primitives/transforms.h"
#include "passes/decompositions/fallbacks.h"
#include "passes/decompositions/rewrite.h"
#include "passes/decompositions/table.h"
#include "passes/transforms/autodiff.h"
#include "passes/transforms/batching.h"

namespace frit::passes {
namespace {

ValueList apply_vjp(Builder& builder, const prim::Vjp<Value>& vjp) {
  const ValueList inputs = joined(vjp.primals, vjp.captured);
  Flags is_primal(vjp.primals.size(), true);
  is_primal.resize(inputs.size());
  const Taped taped = record(builder, vjp.function.graph(), inputs, is_primal);
  Tangents cotangents(vjp.cotangents.begin(), vjp.cotangents.end());
  cotangents.resize(taped.results.size());
  return joined(taped.results, or_zeros(taped.pullback(cotangents), vjp.primals));
}

ValueList apply_jvp(Builder& builder, const prim::Jvp<Value>& jvp) {
  const ValueList inputs = joined(jvp.primals, jvp.captured);
  Tangents tangents(jvp.tangents.begin(), jvp.tangents.end());
  tangents.resize(inputs.size());
  const Pushed pushed = push_forward(builder, jvp.function.graph(), inputs, tangents);
  return joined(pushed.results, or_zeros(pushed.tangents, part_of(pushed.results, 0, jvp.count)));
}

ValueList apply_vmap(Builder& builder, const prim::Vmap<Value>& vmap, Next next) {
  const Batch batch{.builder = builder, .size = vmap.size, .next = next};
  const Flags is_mapped = flags_at(vmap.mapped, vmap.operands.size());
  const std::vector<Batched> outputs =
      batch.apply(vmap.function.graph(), as_batched(vmap.operands, is_mapped));
  ValueList results;
  for (const Batched& output : outputs) {
    const bool is_shared = std::ranges::binary_search(vmap.shared, std::ssize(results));
    if (is_shared && output.is_batched) {
      fail(Error::Kind::argument,
           "vmap: a result whose out_dim is None, or a tensor that is written but not mapped, "
           "differs across the batch");
    }
    results.push_back(is_shared ? output.value : batch.spread(output));
  }
  return results;
}

/// The results may hold further transforms, each of which was nested in this one or is simpler.
ValueList apply_transform(Builder& builder, const ir::Call<Value>& call, Next next) {
  switch (ir::kind_of(call)) {
    case prim::Kind::vjp:
      return apply_vjp(builder, ir::as<prim::Vjp>(call));
    case prim::Kind::jvp:
      return apply_jvp(builder, ir::as<prim::Jvp>(call));
    case prim::Kind::vmap:
      return apply_vmap(builder, ir::as<prim::Vmap>(call), next);
    case prim::Kind::checkpoint:
      return inline_graph(builder, ir::as<prim::Checkpoint>(call).function.graph(), call.operands);
    default: {
      const auto custom = ir::as<prim::CustomDerivative>(call);
      const ValueList inputs = joined(custom.arguments, custom.captured);
      return part_of(inline_graph(builder, custom.function.graph(), inputs), 0, custom.count);
    }
  }
}

/// Decompositions take shortcuts for the numbers whose values they know.
ValueList with_known_numbers(ValueList placeholders, const ValueList& operands) {
  for (std::size_t index = 0; index < operands.size(); ++index) {
    const Value& operand = operands[index];
    const ir::Call<ir::ValueId>& source = operand.builder().graph().node_of(operand.id()).call;
    if (source.op != nullptr && source.op->name == "number") {
      placeholders[index] = placeholders[index].builder().number(source.arguments.front());
    }
  }
  return placeholders;
}

ValueList expand(Builder& builder, const ir::Graph& graph, const ValueList& inputs);

ValueList expand_call(Builder& builder, const ir::Graph& graph, const ir::Node& node,
                      ir::Call<Value> call) {
  adopt_source(builder, node);
  if (ir::role_of(call) == prim::Role::transform) {
    return expand(builder, simpler_form(graph, node, call.operands, Next::nothing).value(),
                  call.operands);
  }
  for (ir::Argument& argument : call.arguments) {
    auto* const subgraph = std::get_if<ir::Subgraph>(&argument);
    if (subgraph != nullptr && has_transforms(subgraph->graph())) {
      *subgraph = ir::as_subgraph(expand_transforms(subgraph->graph()));
    }
  }
  return builder.emit(std::move(call));
}

/// The inputs become placeholders if none are given.
ValueList expand(Builder& builder, const ir::Graph& graph, const ValueList& inputs) {
  const auto on_input = [&](const ir::Node& node, std::size_t position) {
    return inputs.empty() ? builder.placeholder(node.name, node.types.front()) : inputs[position];
  };
  return ir::interpret<Value>(graph, on_input, [&](const ir::Node& node, const Values& values) {
    ValueList results = expand_call(builder, graph, node, node.call.map(values));
    std::ranges::transform(results, node.types, results.begin(), as_declared);
    return results;
  });
}

}  // namespace

bool has_transforms(const ir::Graph& graph) {
  const auto is_in = [](const ir::Subgraph* inner) { return has_transforms(inner->graph()); };
  return std::ranges::any_of(graph.nodes(), [&](const ir::Node& node) {
    return ir::role_of(node.call) == prim::Role::transform ||
           std::ranges::any_of(node.call.subgraphs(), is_in);
  });
}

ir::Graph expand_transforms(const ir::Graph& functional) {
  ir::Graph expanded(ir::Graph::Form::functional);
  Builder builder(expanded, Builder::Mode::record);
  expanded.add_output(ids_of(expand(builder, functional, {})));
  return expanded;
}

std::optional<ir::Graph> simpler_form(const ir::Graph& graph, const ir::Node& node,
                                      const ValueList& operands, Next next) {
  const bool is_transform = ir::role_of(node.call) == prim::Role::transform;
  const bool is_primitive = node.call.op->is_primitive();
  if (is_primitive && !is_transform && !has_fallback(node.call)) {
    return std::nullopt;
  }
  const auto types = node.call.map([&](ir::ValueId operand) { return graph.type_of(operand); });
  return graph_of(types.operands, [&](Builder& builder, const ValueList& inputs) {
    const ir::Call<Value> call{types.op, with_known_numbers(inputs, operands), types.arguments};
    return is_transform   ? apply_transform(builder, call, next)
           : is_primitive ? emit_fallback(call)
                          : apply_decomposition(builder, call);
  });
}

}  // namespace frit::passes
