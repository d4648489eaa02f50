#include "frontend/transforms/closure.h"

#include <algorithm>

#include "frontend/dispatch/dispatch.h"
#include "frontend/trace/control_flow.h"
#include "frontend/trace/nested.h"
#include "frontend/trace/trace.h"
#include "ir/graph/nesting.h"

namespace frit::frontend {
namespace {

void check_defined(const Tensors& tensors, std::string_view what) {
  if (!std::ranges::all_of(tensors, &Tensor::defined)) {
    fail(Error::Kind::argument, "a transformed function {} an undefined tensor", what);
  }
}

ir::Types contiguous_types(const Tensors& tensors) {
  check_defined(tensors, "was given");
  return ir::as_new_tensors(types_of(tensors));
}

std::vector<Device> devices_of(const Tensors& tensors) {
  check_defined(tensors, "was given");
  std::vector<Device> devices;
  std::ranges::transform(tensors, std::back_inserter(devices), &Tensor::device);
  return devices;
}

}  // namespace

Closure::Closure(const detail::FlatFunction& function, const ir::Types& parameters,
                 const std::vector<Device>& devices)
    : parameter_count_(parameters.size()), graph_(trace(function, parameters, devices)) {}

Closure::Closure(const detail::FlatFunction& function, const Tensors& like)
    : Closure(function, contiguous_types(like), devices_of(like)) {
  refuse_shared_memory(like);
}

ir::Subgraph Closure::trace(const detail::FlatFunction& function, const ir::Types& parameters,
                            const std::vector<Device>& devices) {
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
  std::vector<NestedParameter> declared;
  for (const ir::TensorType& type : parameters) {
    declared.push_back({type, devices[declared.size()]});
  }
  NestedGraph nested = trace_nested(body, declared);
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
  return Mode::current().call(call, on_gpu != call.operands.end() ? on_gpu->device() : device_, {});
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
