// Random ops on a given key. With those, a backward pass can repeat the draws of its forward.

#include "frontend/python/draws.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "frontend/dispatch/access.h"
#include "frontend/dispatch/dispatch.h"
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

/// `arguments` come between the op's key and its dtype, if it has one.
nb::object draw(const std::string& name, const Tensor& key, const nb::list& arguments,
                std::optional<int> dtype) {
  ir::Call<Tensor> call{ir::op_named(name)};
  call.push(key);
  for (const nb::handle argument : arguments) {
    if (nb::isinstance<nb::list>(argument)) {
      ir::Shape sizes;
      for (const nb::handle size : argument) {
        sizes.push_back(integer_from(size));
      }
      call.push(sizes);
    } else if (nb::isinstance<nb::bool_>(argument)) {
      call.push(nb::cast<bool>(argument));
    } else if (const std::optional<Imported> imported = import_tensor(argument)) {
      call.push(imported->tensor);
    } else {
      call.push(integer_from(argument));
    }
  }
  if (dtype) {
    call.push(static_cast<DType>(*dtype));
  }
  ir::complete_arguments(call.op, call.arguments, call.operands.size());
  return wrap_tensor(frontend::dispatch_call(call).front());
}

}  // namespace

void bind_draws(nb::module_& module) {
  module.def("draw", draw, nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace frit::python
