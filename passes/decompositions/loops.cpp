#include "passes/decompositions/loops.h"

#include "ir/ops/primitives/control_flow.h"
#include "passes/decompositions/rewrite.h"

namespace frit::passes {
namespace {

using ir::TensorType;
using Tensors = std::vector<Value>;

std::vector<TensorType> with_types_of(const Tensors& values, std::vector<TensorType> types = {}) {
  for (const Value& value : values) {
    types.push_back(TensorType::contiguous(value.dtype(), value.sizes()));
  }
  return types;
}

/// Its ops are decomposed if those of the graph around it are. Eager runs them as they are.
ir::Subgraph graph_of(const LoopBody& body, const std::vector<TensorType>& inputs,
                      const Builder& outer) {
  const ir::Graph::Form form = outer.graph().form();
  const auto graph = std::make_shared<ir::Graph>(form);
  Builder builder(*graph, form == ir::Graph::Form::functional ? Builder::Mode::decompose
                                                              : Builder::Mode::record);
  Tensors given;
  for (const TensorType& type : inputs) {
    given.push_back(builder.placeholder({}, type));
  }
  graph->add_output(ids_of(body(given)));
  return ir::Subgraph(graph);
}

}  // namespace

Tensors iterate(const LoopTest& is_active, const LoopBody& step, const Tensors& state,
                const Tensors& constants) {
  const auto any_active = [&](const Tensors& given) {
    return Tensors{call("any", is_active(given))};
  };
  const auto step_active = [&](const Tensors& given) {
    const Value active = is_active(given);
    Tensors next = step(given);
    for (std::size_t index = 0; index < next.size(); ++index) {
      next[index] = where(active, next[index], given[index]);
    }
    return next;
  };
  const Builder& builder = state.front().builder();
  const std::vector<TensorType> inputs = with_types_of(constants, with_types_of(state));
  return emit_many(prim::While<Value>{graph_of(any_active, inputs, builder),
                                      graph_of(step_active, inputs, builder), state, constants});
}

Tensors scan_over(const LoopBody& body, const Value& carry, const Value& sequence,
                  const Tensors& constants) {
  std::vector<TensorType> inputs = with_types_of({carry}, {TensorType::contiguous(DType::i64, {})});
  inputs.push_back(TensorType::contiguous(
      sequence.dtype(), ir::Shape(sequence.sizes().begin() + 1, sequence.sizes().end())));
  const ir::Subgraph graph = graph_of(body, with_types_of(constants, inputs), carry.builder());
  return emit_many(prim::For<Value>{graph, sequence.size(0), {carry}, {sequence}, constants});
}

Tensors repeat_for(const ir::SymInt& count, const LoopBody& body, const Tensors& carry,
                   const Tensors& constants) {
  const std::vector<TensorType> inputs =
      with_types_of(constants, with_types_of(carry, {TensorType::contiguous(DType::i64, {})}));
  const ir::Subgraph graph = graph_of(body, inputs, constants.front().builder());
  return emit_many(prim::For<Value>{graph, count, carry, {}, constants});
}

}  // namespace frit::passes
