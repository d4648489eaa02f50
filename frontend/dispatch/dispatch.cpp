#include "frontend/dispatch/dispatch.h"

#include <algorithm>
#include <utility>

#include "frontend/dispatch/access.h"
#include "frontend/dispatch/default_dtype.h"
#include "frontend/dispatch/devices.h"
#include "frontend/dispatch/generator.h"
#include "frontend/dispatch/mode.h"
#include "frontend/dispatch/sized_by_data.h"
#include "ir/base/dtypes.h"
#include "ir/ops/names.h"
#include "ir/types/layout.h"

namespace frit::frontend {
namespace {

using Kind = ir::Parameter::Kind;

void check_same_sizes(std::string_view name, const ir::Shape& into, const ir::Shape& from) {
  if (!std::ranges::equal(into, from, ir::guard_equal)) {
    fail(Error::Kind::shape, "{}_: a result of shape {} cannot be stored in shape {}", name,
         ir::example_text(from), ir::example_text(into));
  }
}

}  // namespace

std::vector<Tensor> dispatch_call(const ir::Call<Tensor>& call,
                                  std::span<const detail::Origin> origins) {
  if (!std::ranges::all_of(call.operands, &Tensor::defined)) {
    fail(Error::Kind::argument, "{}: got an undefined tensor", call.op->name);
  }
  return is_sized_by_data(call) ? expand_sized_by_data(call)
                                : Mode::current().call(call, device_of(call), origins);
}

Tensor random_key() {
  const Tensor* const state = chosen_state();
  return state != nullptr ? next_key_from(*state) : Mode::current().random_key();
}

Tensor number_of(const Scalar& scalar) {
  if (const auto& traced = detail::Access::traced(scalar)) {
    require_open(traced->trace, "scalar");
    return traced->value;
  }
  return Mode::current().number(scalar);
}

Tensor as_number(const Tensor& tensor) {
  return type_of(tensor).is_number ? tensor : dispatch("as_number", tensor);
}

CallBuilder::CallBuilder(ir::Op op) : call_{op} {
  call_.operands.reserve(op->parameters.size());
  call_.arguments.reserve(op->parameters.size());
  if (op->traits.random) {
    push(random_key());
  }
}

void CallBuilder::note_origin(detail::Origin origin, std::size_t later) {
  if (origin.recording == 0) {
    return;
  }
  std::size_t integers = 0;
  for (const ir::Argument& argument : call_.arguments) {
    if (const auto* list = std::get_if<ir::Shape>(&argument)) {
      integers += list->size();
    } else if (std::holds_alternative<ir::SymInt>(argument)) {
      ++integers;
    }
  }
  origins_.resize(integers - later);
  origins_.back() = origin;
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
  call_.arguments.emplace_back(std::move(shape));
  for (std::size_t index = 0; index < sizes.size(); ++index) {
    note_origin(detail::Access::origin(sizes[index]), sizes.size() - 1 - index);
  }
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
    call_.push(sym_int_of(detail::Access::integer(scalar)));
    note_origin(detail::Access::origin(scalar));
  }
}

std::vector<Tensor> CallBuilder::dispatch() {
  ir::complete_arguments(call_.op, call_.arguments, call_.operands.size());
  apply_default_dtype(call_);
  return dispatch_call(call_, origins_);
}

Tensor write_in_place(std::string_view name, const Tensor& target, const Tensor& result) {
  if (ir::category_of(result.dtype()) > ir::category_of(target.dtype())) {
    fail(Error::Kind::dtype, "{}_: a result of dtype {} cannot be stored in {}", name,
         name_of(result.dtype()), name_of(target.dtype()));
  }
  if (!Mode::current().known_same_sizes(target, result)) {
    check_same_sizes(name, type_of(target).sizes, type_of(result).sizes);
  }
  static const ir::Op copy = ir::op_named("copy_");
  CallBuilder call(copy);
  call.push(target);
  call.push(result);
  call.dispatch();
  return target;
}

}  // namespace frit::frontend
