#include "runtime/eager/run.h"

#include <array>
#include <functional>
#include <unordered_map>

#include "ir/ops/primitives/primitives.h"
#include "runtime/eager/control_flow.h"
#include "runtime/eager/elements.h"
#include "runtime/eager/table.h"

// A project that builds frit inside its own tree passes its flags down.
#if __FINITE_MATH_ONLY__ || defined(__ASSOCIATIVE_MATH__)
#error "frit needs IEEE arithmetic. Give -ffast-math or -Ofast to your own targets only."
#endif

namespace frit::runtime::eager {
namespace {

constexpr std::array families = {
    copy_kernels,       pointwise_kernels, factory_kernels,      random_kernels, reduction_kernels,
    norm_kernels,       indexing_kernels,  scatter_kernels,      matmul_kernels, window_kernels,
    resampling_kernels, counting_kernels,  quantization_kernels, linalg_kernels, sequence_kernels,
};

/// Null if the op has none.
Kernel::Function kernel_of(ir::Op op) {
  static const auto table = [] {
    std::unordered_map<ir::Op, Kernel::Function> by_op;
    for (const auto family : families) {
      for (const Kernel& entry : family()) {
        ensure(by_op.emplace(ir::op_named(entry.op), entry.function).second,
               "an op has one kernel");
      }
    }
    return by_op;
  }();
  const auto found = table.find(op);
  return found == table.end() ? nullptr : found->second;
}

std::vector<Array> outputs_for(const ir::Call<Array>& call, const ir::Results& results) {
  if (call.op->traits.writes) {
    if (call.operands.front().read_only) {
      fail(Error::Kind::argument, "{}: the tensor is read-only", call.op->name);
    }
    return {call.operands.front()};
  }
  std::vector<Array> outs;
  for (const ir::TensorType& type : results.types) {
    outs.push_back(results.are_views ? call.operands.front().view(type) : Array::allocate(type));
    outs.back().is_number = type.is_number;
  }
  return outs;
}

}  // namespace

std::vector<Array> run(const ir::Call<Array>& call, Expander expand) {
  const auto types = call.map([](const Array& operand) { return operand.type(); });
  const ir::Results results = ir::infer(types);
  std::vector<Array> outs = outputs_for(call, results);
  if (results.are_views && !call.op->traits.writes) {
    return outs;
  }
  if (const Kernel::Function function = kernel_of(call.op)) {
    function(outs, call);
    return outs;
  }
  if (ir::role_of(call) == ir::prim::Role::control_flow) {
    run_control_flow(outs, call, [expand](const ir::Graph& graph, const auto& inputs) {
      return run(graph, inputs, expand);
    });
    return outs;
  }
  // The outputs have their names already, and the parts of a decomposition might refuse them.
  const ir::Call<Array> unnamed = call.map([](Array operand) {
    operand.names.clear();
    return operand;
  });
  const std::vector<Array> values =
      run(expand(unnamed.map(std::mem_fn(&Array::type))), unnamed.operands, expand);
  for (std::size_t index = 0; index < outs.size(); ++index) {
    copy_elements(outs[index], values.at(index));
  }
  return outs;
}

std::vector<Array> run(const ir::Graph& graph, const std::vector<Array>& inputs, Expander expand) {
  ensure(inputs.size() == graph.inputs().size(), "there is an array for every input");
  std::vector<std::vector<Array>> results;
  const auto array_of = [&](ir::ValueId value) { return results[value.node][value.result]; };
  // A decomposition may have hundreds of steps, so each array goes after its last use.
  std::vector<std::size_t> uses_left(graph.nodes().size());
  for (const ir::Node& node : graph.nodes()) {
    for (const ir::ValueId operand : node.call.operands) {
      ++uses_left[operand.node];
    }
  }
  auto next_input = inputs.begin();
  for (const ir::Node& node : graph.nodes()) {
    if (node.kind == ir::Node::Kind::placeholder) {
      results.push_back({*next_input++});
    } else if (node.kind == ir::Node::Kind::call) {
      results.push_back(run(node.call.map(array_of), expand));
      for (const ir::ValueId operand : node.call.operands) {
        if (--uses_left[operand.node] == 0) {
          results[operand.node].clear();
        }
      }
    }
  }
  return graph.nodes().back().call.map(array_of).operands;
}

}  // namespace frit::runtime::eager
