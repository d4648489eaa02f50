// What the Python half asks of the trace that is under way.

#include "frontend/access.h"
#include "frontend/python/values.h"
#include "runtime/eager/elements.h"

namespace frit::python {
namespace {

using runtime::Array;

/// A read-only copy, which is not an op of the trace.
Tensor snapshot(const Tensor& tensor) {
  const Array& array = frontend::array_of(tensor);
  if (array.device.is_gpu()) {
    return tensor;
  }
  Array copy = runtime::eager::allocate_contiguous(array.dtype, array.sizes);
  runtime::eager::copy_elements(copy, array);
  copy.read_only = true;
  return frontend::make_tensor(std::move(copy));
}

}  // namespace

void bind_tracing(nb::module_& module) {
  module.def("sees_stand_ins", sees_stand_ins);
  module.def("snapshot", [](const Tensor& tensor) { return wrap_tensor(snapshot(tensor)); });
  module.def("as_number",
             [](const Tensor& tensor) { return wrap_tensor(frontend::as_number(tensor)); });
}

}  // namespace frit::python
