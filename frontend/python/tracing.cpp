// What the Python half asks of the trace that is under way.

#include "frontend/access.h"
#include "frontend/python/known_values.h"
#include "frontend/python/values.h"

namespace frit::python {
namespace {}  // namespace

void bind_tracing(nb::module_& module) {
  module.def("sees_stand_ins", sees_stand_ins);
  module.def("snapshot", [](const Tensor& tensor) { return wrap_tensor(snapshot(tensor)); });
  module.def("as_number",
             [](const Tensor& tensor) { return wrap_tensor(frontend::as_number(tensor)); });
}

}  // namespace frit::python
