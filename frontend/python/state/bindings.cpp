// `_core.StatefulFunction`, the base of `frit.Compiled`.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <array>

#include "frontend/explain/page.h"
#include "frontend/python/state/stateful_function.h"

namespace frit::python {
namespace {

using namespace nb::literals;

/// The type's call slot, which saves what nanobind spends on packing the arguments again.
PyObject* call_slot(PyObject* self, PyObject* args, PyObject* kwargs) {
  try {
    if (!nb::inst_ready(self)) {
      throw nb::type_error("this compiled function was never initialised");
    }
    const nb::handle keywords = kwargs != nullptr ? kwargs : Py_None;
    return nb::inst_ptr<StatefulFunction>(self)->call(args, keywords).release().ptr();
  } catch (const std::exception&) {
    // Only a function that nanobind has bound turns exceptions into Python's.
    const auto raise = [thrown = std::current_exception()] { std::rethrow_exception(thrown); };
    return PyObject_CallNoArgs(nb::cpp_function(raise).ptr());
  }
}

int traverse_slot(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  return nb::inst_ready(self) ? nb::inst_ptr<StatefulFunction>(self)->traverse(visit, arg) : 0;
}

void construct(StatefulFunction* self, nb::object body, nb::object runner, bool dynamic,
               int threads, const MarkedAxes& dynamic_axes, int max_variants,
               bool raise_at_max_variants, bool freeze) {
  new (self) StatefulFunction(std::move(body), std::move(runner),
                              {.dynamic = dynamic,
                               .dynamic_axes = dynamic_axes_of(dynamic_axes),
                               .threads = threads,
                               .max_variants = max_variants,
                               .raise_at_max_variants = raise_at_max_variants,
                               .freeze = freeze});
}

Report compare(StatefulFunction& self, const nb::tuple& args, const nb::dict& kwargs,
               nb::handle oracle, std::optional<double> atol, std::optional<double> rtol) {
  return self.compare(args, kwargs, oracle, {atol, rtol});
}

}  // namespace

void bind_stateful_function(nb::module_& module) {
  static const std::array<PyType_Slot, 3> slots = {
      {{Py_tp_call, reinterpret_cast<void*>(call_slot)},
       {Py_tp_traverse, reinterpret_cast<void*>(traverse_slot)},
       {0, nullptr}}};
  nb::class_<StatefulFunction>(module, "StatefulFunction", nb::type_slots(slots.data()))
      .def("__init__", construct, "body"_a, "runner"_a, nb::kw_only(), "dynamic"_a = false,
           "threads"_a = 0, "dynamic_axes"_a = nb::tuple(),
           "max_variants"_a = Options().max_variants, "raise_at_max_variants"_a = false,
           "freeze"_a = false)
      .def("prepare", [](StatefulFunction& self, const nb::args& args,
                         const nb::kwargs& kwargs) { self.prepare(args, kwargs); })
      .def("_choose", &StatefulFunction::has_variant_for)
      .def("_compare_with", compare, "args"_a, "kwargs"_a, "oracle"_a, "atol"_a.none(),
           "rtol"_a.none())
      .def("_profile", &StatefulFunction::profile)
      .def(
          "dump",
          [](const StatefulFunction& self, const std::string& stage) {
            return frontend::dump_stage(self.cache(), stage);
          },
          "stage"_a, nb::call_guard<nb::gil_scoped_release>())
      .def("stats", [](const StatefulFunction& self) { return self.cache().stats(); })
      .def("_outline", &StatefulFunction::outline, "instance"_a.none())
      .def("reset", &StatefulFunction::reset);
}

}  // namespace frit::python
