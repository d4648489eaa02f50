// Random ops on a given key. With those, a backward pass can repeat the draws of its forward.

#include "frontend/python/draws.h"

#include <frit/generator.h>
#include <nanobind/stl/string.h>

#include "frontend/dispatch/access.h"
#include "frontend/dispatch/dispatch.h"
#include "frontend/dispatch/generator.h"
#include "frontend/python/values.h"
#include "ir/base/fail.h"

namespace frit::python {
namespace {

ir::SymInt integer_from(nb::handle object) {
  const std::optional<Scalar> number = import_scalar(object);
  if (!number || number->kind() == Scalar::Kind::floating) {
    fail(Error::Kind::argument, "expected an integer, got {}", nb::inst_name(object).c_str());
  }
  return frontend::sym_int_of(number->to_size());
}

void push_argument(ir::Call<Tensor>& call, nb::handle argument) {
  using Kind = ir::Parameter::Kind;
  const Kind kind = call.op->parameters.at(call.arguments.size()).kind;
  const std::optional<Scalar> number = import_scalar(argument);
  if (argument.is_none()) {
    call.push(std::nullopt);
  } else if (kind == Kind::integers) {
    ir::Shape sizes;
    for (const nb::handle size : argument) {
      sizes.push_back(integer_from(size));
    }
    call.push(sizes);
  } else if (kind == Kind::dtype) {
    call.push(static_cast<DType>(nb::cast<int>(argument)));
  } else if (kind == Kind::boolean) {
    call.push(nb::cast<bool>(argument));
  } else if (number && kind == Kind::operand) {
    call.push(frontend::number_of(*number));
  } else if (number && kind == Kind::real) {
    call.push(number->to_double());
  } else if (const std::optional<Imported> imported = import_tensor(argument)) {
    call.push(imported->tensor);
  } else {
    call.push(integer_from(argument));
  }
}

/// `arguments` are those that follow the key in the op's row.
nb::list draw(const std::string& name, const Tensor& key, const nb::list& arguments) {
  ir::Call<Tensor> call{ir::op_named(name)};
  call.push(key);
  for (const nb::handle argument : arguments) {
    push_argument(call, argument);
  }
  ir::complete_arguments(call.op, call.arguments, call.operands.size());
  nb::list results;
  for (const Tensor& result : frontend::dispatch_call(call)) {
    results.append(wrap_tensor(result));
  }
  return results;
}

}  // namespace

void bind_draws(nb::module_& module) {
  module.def("draw", draw);
  module.def("state_after_seeding", frontend::state_after_seeding);
  module.def("with_generator", [](const Tensor& state, const nb::callable& draws) {
    return Generator(state)([&] { return draws(); });
  });
}

}  // namespace frit::python
