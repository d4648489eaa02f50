#include "frontend/transforms/closure.h"

#include <algorithm>

#include "frontend/dispatch/dispatch.h"
#include "frontend/trace/control_flow.h"
#include "frontend/trace/trace.h"
#include "ir/graph/bound_sizes.h"
#include "ir/graph/interpret.h"
#include "ir/graph/nesting.h"
#include "passes/transforms/eager.h"

namespace frit::frontend {
namespace {

void check_defined(const Tensors& tensors, std::string_view what) {
  if (!std::ranges::all_of(tensors, &Tensor::defined)) {
    fail(Error::Kind::argument, "a transformed function {} an undefined tensor", what);
  }
}

std::vector<NestedParameter> parameters_for(const Tensors& arguments) {
  check_defined(arguments, "was given");
  std::vector<NestedParameter> parameters;
  for (const ir::TensorType& type : ir::as_new_tensors(types_of(arguments))) {
    const Tensor& argument = arguments[parameters.size()];
    parameters.push_back({type, argument.device(), argument});
  }
  return parameters;
}

/// Appends the ordinary ops that compute a transform to the present trace.
Tensors trace_expansion(const ir::Call<Tensor>& call, Device device) {
  const auto on_input = [&](const ir::Node& /*node*/, std::size_t position) {
    return call.operands[position];
  };
  const auto on_call = [&](const ir::Node& node, const ir::Values<Tensor>& values) {
    const SourceHook hook([&node] { return node.source; });
    return Mode::current().call(node.call.map(values), device, {});
  };
  Tensors results =
      ir::interpret<Tensor>(passes::expand_for_eager(call.map(type_of)), on_input, on_call);
  std::ranges::transform(results, results.begin(), contiguous_copy);
  return results;
}

std::vector<Device> devices_of(const Tensors& tensors) {
  std::vector<Device> devices;
  std::ranges::transform(tensors, std::back_inserter(devices), &Tensor::device);
  return devices;
}

}  // namespace

Closure::Closure(const detail::FlatFunction& function,
                 const std::vector<NestedParameter>& parameters)
    : parameter_count_(parameters.size()), graph_(trace(function, parameters)) {}

Closure::Closure(const detail::FlatFunction& function, const Tensors& arguments)
    : Closure(function, parameters_for(arguments)) {
  refuse_shared_memory(arguments);
}

ir::Subgraph Closure::trace(const detail::FlatFunction& function,
                            const std::vector<NestedParameter>& parameters) {
  const NestedBody body = [&](std::span<const Tensor> given) {
    const detail::Outputs outputs = function({given.begin(), given.end()});
    Tensors results = ir::joined(outputs.values, outputs.aux);
    check_defined(results, "returned");
    value_count_ = outputs.values.size();
    devices_ = devices_of(results);

    const Trace& own = *Trace::current();
    device_ = own.device();
    const std::vector<bool> is_written = written_inputs_of(own.graph());
    for (std::size_t input = 0; input < is_written.size(); ++input) {
      const InputSource& source = own.sources()[input];
      if (source.kind == InputSource::Kind::random_key) {
        random_keys_.push_back(input);
      } else if (is_written[input]) {
        written_.push_back(input);
        results.push_back(input < given.size() ? given[input] : source.captured);
      }
    }
    return results;
  };
  NestedGraph nested = trace_nested(body, parameters);
  captures_ = std::move(nested.captures);
  return ir::as_subgraph(std::move(nested.graph));
}

void Closure::refuse_shared_memory(const Tensors& arguments) const {
  const Tensors operands = ir::joined(arguments, captures_);
  Trace* const trace = Trace::current();
  const auto overlap = [trace](const Tensor& left, const Tensor& right) {
    if (!is_deferred(left) && !is_deferred(right)) {
      return may_overlap(layout_of(left), layout_of(right));
    }
    return trace != nullptr ? trace->base_of(left) == trace->base_of(right)
                            : &state_of(left) == &state_of(right);
  };
  for (const std::size_t position : written_) {
    for (std::size_t other = 0; other < operands.size(); ++other) {
      if (other != position && overlap(operands[position], operands[other])) {
        fail(Error::Kind::trace,
             "a transformed function writes the tensor {}, whose memory it also gets as another "
             "argument or captured tensor; clone one of the two",
             to_string(type_of(operands[position])));
      }
    }
  }
}

ir::Types Closure::value_types() const {
  ir::Types types = graph_.output_types();
  types.resize(value_count_);
  return types;
}

Tensors Closure::dispatch(const ir::Call<Tensor>& call) const {
  check_defined(call.operands, "was given");
  const auto on_gpu = std::ranges::find_if(
      call.operands, [](const Tensor& operand) { return operand.device().is_gpu(); });
  const Device device = on_gpu != call.operands.end() ? on_gpu->device() : device_;
  // A call that stayed whole could not be replayed, since that gives each symbol one value.
  return ir::bound_symbols_of(graph_.graph()).empty() ? Mode::current().call(call, device, {})
                                                      : trace_expansion(call, device);
}

detail::Differentiated Closure::finish(const Tensors& results, const Tensors& operands) const {
  detail::Differentiated finished;
  auto next = results.begin();
  for (std::size_t index = 0; index < devices_.size(); ++index) {
    Tensors& list = index < value_count_ ? finished.outputs.values : finished.outputs.aux;
    list.push_back((next++)->to(devices_[index]));
  }
  for (const std::size_t input : written_) {
    frontend::dispatch("copy_", operands[input], *next++);
  }
  finished.derivatives.assign(next, results.end());
  return finished;
}

}  // namespace frit::frontend
