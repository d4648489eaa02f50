#include "frontend/trace/replay.h"

#include <algorithm>
#include <optional>

#include "frontend/dispatch/access.h"
#include "frontend/dispatch/dispatch.h"
#include "frontend/trace/control_flow.h"
#include "frontend/trace/trace.h"
#include "ir/base/fail.h"
#include "ir/graph/bound_sizes.h"
#include "ir/graph/converted_sizes.h"
#include "ir/graph/interpret.h"
#include "ir/ops/primitives/control_flow.h"
#include "runtime/core/interrupts.h"

namespace frit::frontend {
namespace {

using ir::SymInt;

/// Files of tensors hold neither names nor plain numbers, so the graph supplies both.
Tensor as_declared(const Tensor& input, const ir::TensorType& declared) {
  if (declared.is_number) {
    return as_number(input);
  }
  return type_of(input).names == declared.names ? input : input.with_names(declared.names);
}

using OnBind = std::function<void(int symbol)>;

Tensors replay_blocks(const ir::Call<Tensor>& call, ir::Shape& symbols, const OnBind& on_bind) {
  // The parameters of a block are followed by what it captures.
  const auto block_of = [&](const ir::Subgraph& subgraph, const Tensors& captured) -> Block {
    return [&, is_written = written_inputs_of(subgraph.graph())](std::span<const Tensor> given) {
      Tensors inputs(given.begin(), given.end());
      for (const Tensor& tensor : captured) {
        // A graph gets its inputs by value.
        inputs.push_back(is_written[inputs.size()] ? dispatch("clone", tensor) : tensor);
      }
      return replay(subgraph.graph(), inputs, symbols, on_bind);
    };
  };
  if (const auto cond = ir::match<ir::prim::Cond>(call)) {
    return run_control_flow(Cond{cond->pred, block_of(cond->if_true, cond->operands),
                                 block_of(cond->if_false, cond->operands)});
  }
  if (const auto loop = ir::match<ir::prim::While>(call)) {
    return run_control_flow(While{block_of(loop->keep_going, loop->captured),
                                  block_of(loop->body, loop->captured), loop->carry});
  }
  const auto loop = ir::as<ir::prim::For>(call);
  const bool has_ys = loop.body.graph().outputs().size() > loop.carry.size();
  return run_control_flow(For{block_of(loop.body, loop.captured),
                              make_size(bound(loop.count, symbols)), loop.carry, loop.xs,
                              loop.reverse, has_ys});
}

}  // namespace

Tensors replay_control_flow(const ir::Call<Tensor>& call, std::span<const SymInt> symbols) {
  ir::Shape values(symbols.begin(), symbols.end());
  return replay_blocks(call, values, [](int /*symbol*/) {});
}

SymInt bound(const SymInt& value, std::span<const SymInt> symbols) {
  return ir::substitute(value, [symbols](const ir::Atom& variable) -> std::optional<SymInt> {
    ensure(std::cmp_less(variable.id, symbols.size()), "every symbol of a graph has a value");
    return symbols[variable.id];
  });
}

std::vector<Tensor> replay(const ir::Graph& graph, std::span<const Tensor> inputs,
                           std::span<const SymInt> symbols) {
  ir::Shape values(symbols.begin(), symbols.end());
  return replay(graph, inputs, values, [](int /*symbol*/) {});
}

std::vector<Tensor> replay(const ir::Graph& graph, std::span<const Tensor> inputs,
                           ir::Shape& symbols, const std::function<void(int symbol)>& on_bind) {
  ensure(inputs.size() == graph.inputs().size(), "there is an input for each placeholder");
  const auto on_input = [inputs](const ir::Node& node, std::size_t position) {
    return as_declared(inputs[position], node.types.front());
  };
  const auto on_call = [&](const ir::Node& node, const ir::Values<Tensor>& values) {
    ir::Call<Tensor> call = node.call.map(values);
    const SourceHook hook([&node] { return node.source; });
    if (ir::role_of(call) == ir::prim::Role::control_flow) {
      return replay_blocks(call, symbols, on_bind);
    }
    ir::convert_sizes(call.arguments, [&](const SymInt& size) { return bound(size, symbols); });
    if (const std::optional<int> symbol = ir::symbol_bound_by(node)) {
      if (std::cmp_greater_equal(*symbol, symbols.size())) {
        fail(Error::Kind::format, "the graph binds s{}, which is not among its symbols", *symbol);
      }
      SymInt& size = symbols[*symbol];
      size = sym_int_of(Mode::current().size_from(call.operands.front(), make_size(size)));
      on_bind(*symbol);
      return std::vector{dispatch("clone", call.operands.front())};
    }
    return dispatch_call(call);
  };
  return ir::interpret<Tensor>(graph, on_input, on_call, ir::Keep::to_last_use);
}

}  // namespace frit::frontend
