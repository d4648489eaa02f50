#include "frontend/dispatch.h"

#include <algorithm>
#include <utility>

#include "frontend/access.h"
#include "frontend/devices.h"
#include "frontend/frozen.h"
#include "frontend/generator.h"
#include "frontend/gpu_eager.h"
#include "frontend/sandbox.h"
#include "frontend/trace.h"
#include "ir/dtypes.h"
#include "ir/names.h"

namespace frit::frontend {
namespace {

using runtime::Array;
using Kind = ir::Parameter::Kind;

std::vector<Tensor> run_eagerly(const ir::Call<Tensor>& call) {
  Sandbox* const sandbox = Sandbox::current();
  const Device device = device_of(call);
  const Device worker = sandbox != nullptr && sandbox->is_on_cpu() ? Device() : device;
  ir::Call<Array> arrays = call.map([sandbox](const Tensor& operand) {
    return sandbox != nullptr ? sandbox->relocated(array_of(operand)) : array_of(operand);
  });
  if (call.op->traits.writes) {
    const Array& target = arrays.operands.front();
    if (target.read_only) {
      fail(Error::Kind::argument, "{}: cannot write to read-only memory (input {})", call.op->name,
           to_string(target.type()));
    }
    if (sandbox != nullptr) {
      sandbox->before_write(target);
    }
    if (Array& source = arrays.operands.back(); source.device.is_gpu() || source.rank() > 0) {
      source = moved_to(worker, source);
    }
    note_write(target);
  }
  std::vector<Tensor> results;
  for (Array& result : run_on(worker, arrays)) {
    if (worker != device) {
      sandbox->pretend(result, device);
    }
    results.push_back(make_tensor(std::move(result)));
  }
  return results;
}

ir::Shape example_sizes(ir::Shape sizes) {
  std::ranges::transform(sizes, sizes.begin(), ir::example_of);
  return sizes;
}

}  // namespace

std::vector<Tensor> dispatch_call(const ir::Call<Tensor>& call) {
  if (!std::ranges::all_of(call.operands, &Tensor::defined)) {
    fail(Error::Kind::argument, "{}: got an undefined tensor", call.op->name);
  }
  Trace* const trace = Trace::current();
  return trace != nullptr ? trace->record(call, device_of(call)) : run_eagerly(call);
}

CallBuilder::CallBuilder(ir::Op op) : call_{op} {
  if (op->traits.random) {
    Trace* const trace = Trace::current();
    push(trace != nullptr ? trace->add_random_key() : number_of(next_key()));
  }
}

void CallBuilder::push(const Tensor& tensor) {
  call_.push(tensor);
}

void CallBuilder::push(const std::vector<Tensor>& tensors) {
  call_.push(tensors);
}

void CallBuilder::push(const Operand& operand) {
  operand.is_tensor() ? push(operand.tensor()) : push_scalar(operand.scalar());
}

void CallBuilder::push(const Sizes& sizes) {
  ir::Shape shape(sizes.size());
  std::ranges::transform(sizes, shape.begin(), sym_int_of);
  call_.push(shape);
}

void CallBuilder::push(const std::vector<std::int64_t>& integers) {
  call_.push(integers);
}

void CallBuilder::push(const Dim& dim) {
  call_.push(position_of(dim));
}

void CallBuilder::push(const Dims& dims) {
  if (!dims.axes() && call_.op->parameters.at(call_.arguments.size()).accepts_none) {
    push(std::nullopt);
    return;
  }
  ir::Axes axes;
  for (const Dim& dim : dims.axes().value_or(std::vector<Dim>())) {
    axes.push_back(position_of(dim));
  }
  call_.push(axes);
}

std::int64_t CallBuilder::position_of(const Dim& dim) const {
  const std::optional<std::string>& name = dim.name();
  if (!name) {
    return dim.position();
  }
  if (call_.operands.empty()) {
    fail(Error::Kind::argument, "{}: there is no tensor to have an axis '{}'", call_.op->name,
         *name);
  }
  return ir::axis_named(type_of(call_.operands.front()), *name, call_.op->name);
}

void CallBuilder::push(DType dtype) {
  call_.push(dtype);
}

void CallBuilder::push_text(std::string_view text) {
  call_.push(text);
}

void CallBuilder::push(std::nullopt_t none) {
  call_.push(none);
}

void CallBuilder::push_scalar(const Scalar& scalar) {
  const std::size_t position = call_.arguments.size();
  const std::vector<ir::Parameter>& parameters = call_.op->parameters;
  const Kind kind = position < parameters.size() ? parameters[position].kind : Kind::literal;
  if (kind == Kind::operand) {
    call_.push(number_of(scalar));
  } else if (kind == Kind::real || scalar.kind() == Scalar::Kind::floating) {
    call_.push(scalar.to_double());
  } else if (scalar.kind() == Scalar::Kind::boolean) {
    call_.push(scalar.to_size() != 0);
  } else {
    call_.push(sym_int_of(scalar.to_size()));
  }
}

std::vector<Tensor> CallBuilder::dispatch() {
  ir::complete_arguments(call_.op, call_.arguments, call_.operands.size());
  return dispatch_call(call_);
}

Tensor write_in_place(std::string_view name, const Tensor& target, const Tensor& result) {
  const ir::TensorType into = type_of(target);
  const ir::TensorType from = type_of(result);
  if (ir::category_of(from.dtype) > ir::category_of(into.dtype)) {
    fail(Error::Kind::dtype, "{}_: a result of dtype {} cannot be stored in {}", name,
         name_of(from.dtype), name_of(into.dtype));
  }
  if (!std::ranges::equal(into.sizes, from.sizes, ir::guard_equal)) {
    fail(Error::Kind::shape, "{}_: a result of shape {} cannot be stored in shape {}", name,
         to_string(example_sizes(from.sizes)), to_string(example_sizes(into.sizes)));
  }
  dispatch("copy_", target, result);
  return target;
}

}  // namespace frit::frontend
