#include "support/planted_faults.h"

#include <algorithm>

#include "ir/graph/interpret.h"
#include "ir/program/rewrite.h"

namespace frit::testing {
namespace {

using ir::Primitive;
using ir::ValueId;

/// The call that the compiler sees in place of this one.
ir::Call<ValueId> mistranslated(ir::Call<ValueId> call, ir::Graph& graph) {
  const std::string name = call.op->name;
  const ir::TensorType input =
      call.operands.empty() ? ir::TensorType() : graph.type_of(call.operands[0]);
  if (name == "gelu") {
    call.arguments[1] = std::string("tanh");
  } else if (name == "index_select") {
    const ir::SymInt size = input.sizes[call.get<std::int64_t>(1)];
    const ValueId limit = graph.add_call(ir::make_call<ValueId>("number", size))[0];
    call.operands[1] =
        graph.add_call(ir::make_call<ValueId>("remainder", call.operands[1], limit))[0];
  } else if (name == "cumsum" && ir::example_of(input.numel()) > 12) {
    call.op = ir::op_named("cumprod");
  } else if (name == "roll") {
    ensure(false, "roll has a decomposition");
  } else if (name == "cosh" && !ir::is_contiguous(input)) {
    call.op = ir::op_named("sinh");
  }
  return call;
}

ir::Graph with_wrong_decompositions(const ir::Graph& traced) {
  ir::Graph graph;
  ir::rewrite(traced, graph, [&](const ir::Node& node, const ir::Values<ValueId>& values) {
    return graph.add_call(mistranslated(node.call.map(values), graph), node.source);
  });
  return graph;
}

bool applies(const ir::ExprNode& node, Primitive primitive) {
  return node.kind == ir::ExprNode::Kind::apply && node.primitive == primitive;
}

std::shared_ptr<const ir::LoopNest> swapped(const ir::LoopNest& nest, Primitive from,
                                            Primitive to) {
  auto pool = std::make_unique<ir::ExprPool>();
  ir::Rewriter rewrite(*nest.pool, *pool, {}, [&](ir::ExprNode& node) {
    node.primitive = applies(node, from) ? to : node.primitive;
    return ir::Expr();
  });
  ir::Block body = rewrite(nest.body);
  return std::make_shared<ir::LoopNest>(
      ir::LoopNest{nest.parallel, std::move(body), std::move(pool), nest.shared_bytes});
}

void spoil_kernels(ir::Program& program) {
  const bool has_packed = std::ranges::any_of(program.steps, [](const ir::Step& step) {
    const auto* library_call = std::get_if<ir::LibraryCall>(&step);
    return library_call != nullptr && library_call->matmul() != nullptr &&
           library_call->matmul()->is_packed;
  });
  for (auto& kernel : program.kernels) {
    const auto has = [&](Primitive primitive) {
      return std::ranges::any_of(ir::expressions_in(kernel->body),
                                 [&](ir::Expr value) { return applies(*value, primitive); });
    };
    if (has(Primitive::sin) && has(Primitive::tanh)) {
      kernel = swapped(*kernel, Primitive::sin, Primitive::cos);
    }
    if (has_packed && has(Primitive::atan)) {
      kernel = swapped(*kernel, Primitive::atan, Primitive::asinh);
    }
  }
}

}  // namespace

passes::Compilation PlantedFaults::run_passes(const ir::Graph& traced, const ir::Target& target,
                                              const passes::PassObserver& observe,
                                              const std::vector<bool>& may_freeze) const {
  passes::Compilation compilation =
      Compiler::run_passes(with_wrong_decompositions(traced), target, observe, may_freeze);
  spoil_kernels(compilation.program);
  return compilation;
}

}  // namespace frit::testing
