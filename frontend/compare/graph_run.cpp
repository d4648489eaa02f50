#include "frontend/compare/graph_run.h"

#include <algorithm>
#include <limits>

#include "frontend/dispatch/eager.h"
#include "frontend/trace/trace.h"
#include "ir/graph/converted_sizes.h"
#include "runtime/eager/elements.h"

namespace frit::frontend {
namespace {

using ir::Node;
using runtime::Array;

DType widest(DType dtype) {
  if (ir::is_complex(dtype)) {
    return DType::c128;
  }
  return ir::is_floating(dtype) ? DType::f64 : dtype;
}

std::vector<Array> step_eagerly(const ir::Graph& /*graph*/, const Node& /*node*/,
                                const ir::Call<Array>& call) {
  return run_on({}, call);
}

/// Widens the dtype that a call asks for, and keeps the defaults that would follow it.
void widen_arguments(ir::Call<Array>& call, DType result) {
  for (std::size_t index = 0; index < call.arguments.size(); ++index) {
    const ir::Parameter& parameter = call.op->parameters[index];
    if (parameter.kind == ir::Parameter::Kind::dtype) {
      call.arguments[index] = widest(result);
    } else if (parameter.name == "eps" && std::holds_alternative<ir::None>(call.arguments[index])) {
      call.arguments[index] = double{std::numeric_limits<float>::epsilon()};
    }
  }
}

std::vector<Array> step_in_f64(const ir::Graph& graph, const Node& node,
                               const ir::Call<Array>& given) {
  ir::Call<Array> call = given;
  // What these give depends on the width, and not only by rounding.
  if (call.op->traits.random || call.op->name == "bitcast" || call.op->name == "nextafter") {
    for (std::size_t index = 0; index < call.operands.size(); ++index) {
      const DType traced = graph.type_of(node.call.operands[index]).dtype;
      call.operands[index] = runtime::eager::converted(call.operands[index], traced);
    }
  } else if (!node.types.empty() && is_narrow(node.types.front().dtype)) {
    widen_arguments(call, node.types.front().dtype);
  }
  std::vector<Array> results = run_on({}, call);
  for (Array& result : results) {
    // A cast that has become the identity must still copy.
    const bool is_new_alias =
        !node.is_view && !call.operands.empty() && result.owner == call.operands.front().owner;
    if (is_narrow(result.dtype) || is_new_alias) {
      result = widened(result);
    }
  }
  return results;
}

}  // namespace

GraphRun::GraphRun(const ir::Graph& graph, const Lifetimes& lifetimes,
                   std::span<const Array> inputs, std::span<const std::int64_t> symbols)
    : graph_(graph), lifetimes_(lifetimes), symbols_(symbols), values_(graph) {
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    values_[graph.inputs()[index]] = inputs[index];
  }
}

void GraphRun::run_eagerly(std::size_t cut) {
  run_nodes(cut, step_eagerly);
}

void GraphRun::run_in_f64(std::size_t cut) {
  run_nodes(cut, step_in_f64);
}

void GraphRun::run_with(std::size_t cut, const std::function<std::vector<Array>()>& run) {
  advance(cut, [&] {
    std::vector<Array> results = run();
    std::size_t position = 0;
    for (const ir::ValueId value : lifetimes_.live_results(cut_, cut)) {
      values_[value] = std::move(results.at(position++));
    }
  });
}

void GraphRun::run_nodes(std::size_t cut, Step step) {
  while (cut_ < cut && !error_) {
    advance(cut_ + 1, [&] {
      const Node& node = graph_.nodes()[cut_];
      if (node.kind != Node::Kind::call) {
        return;
      }
      ir::Call<Array> call = node.call.map([this](ir::ValueId value) { return values_[value]; });
      ir::convert_sizes(call.arguments,
                        [this](const ir::SymInt& size) { return ir::evaluate(size, symbols_); });
      std::vector<Array> results = step(graph_, node, call);
      ir::ValueId value{static_cast<std::uint32_t>(cut_), 0};
      for (; value.result < node.types.size(); ++value.result) {
        values_[value] = std::move(results.at(value.result));
      }
    });
  }
}

void GraphRun::advance(std::size_t cut, const std::function<void()>& work) {
  if (error_ || cut <= cut_) {
    return;
  }
  try {
    work();
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::index && error.kind() != Error::Kind::arithmetic) {
      throw;
    }
    error_ = error;
    return;
  }
  for (; cut_ < cut; ++cut_) {
    for (const ir::ValueId operand : graph_.nodes()[cut_].call.operands) {
      if (graph_.node_of(operand).kind == Node::Kind::call && !lifetimes_.outlives(operand, cut)) {
        values_[operand] = {};
      }
    }
  }
}

ir::TensorType evaluated(ir::TensorType type, std::span<const std::int64_t> symbols) {
  const auto value_of = [symbols](const ir::SymInt& form) { return ir::evaluate(form, symbols); };
  std::ranges::transform(type.sizes, type.sizes.begin(), value_of);
  std::ranges::transform(type.strides, type.strides.begin(), value_of);
  type.offset = value_of(type.offset);
  return type;
}

Array copy_as(const ir::TensorType& type, const Array& array) {
  Array copy = Array::allocate(type);
  runtime::eager::copy_elements(copy, array);
  return copy;
}

bool has_strides_of(const ir::TensorType& type, const Array& array) {
  for (std::int64_t axis = 0; axis < array.rank(); ++axis) {
    if (array.sizes[axis] != 1 && type.strides[axis] != array.strides[axis]) {
      return array.numel() == 0;
    }
  }
  return true;
}

bool is_narrow(DType dtype) {
  return widest(dtype) != dtype;
}

Array widened(const Array& array) {
  ir::TensorType type = array.type();
  type.dtype = widest(type.dtype);
  return copy_as(type, array);
}

}  // namespace frit::frontend
