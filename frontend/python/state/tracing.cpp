#include "frontend/python/state/tracing.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "frontend/dispatch/access.h"
#include "frontend/dispatch/dispatch.h"
#include "frontend/python/state/guards.h"
#include "frontend/python/state/known_values.h"
#include "ir/base/fail.h"

namespace frit::python {
namespace {

/// The args and kwargs, with stand-ins for their tensors and numbers and `objects` for their
/// objects.
nb::tuple arguments_of(const OpenTrace& self, const std::vector<nb::object>& objects) {
  TreeReader reader(self.arguments.stand_ins(), self.nodes, Library::frit, objects);
  const nb::object args = reader.next();
  return nb::make_tuple(args, reader.next());
}

/// These two give the stand-in, and its position among the call's tensors or scalars. Messages use
/// the title, and the graph the name.
nb::tuple add_tensor(const OpenTrace& self, std::string title, std::string name,
                     nb::handle object) {
  Tensor traced = self.arguments.add_tensor(std::move(title), self.imports.import(object));
  frontend::Trace::current()->outermost().name_input(traced, std::move(name));
  return nb::make_tuple(wrap_tensor(std::move(traced)),
                        self.arguments.examples().tensors.size() - 1);
}

nb::tuple add_number(const OpenTrace& self, std::string title, std::string name,
                     nb::handle number) {
  const Scalar traced =
      self.arguments.add_scalar(std::move(title), import_scalar(number).value_or(0));
  if (traced.kind() == Scalar::Kind::floating) {
    frontend::Trace::current()->outermost().name_input(frontend::number_of(traced),
                                                       std::move(name));
  }
  return nb::make_tuple(export_scalar(traced), self.arguments.examples().scalars.size() - 1);
}

nb::object values_if_known(const OpenTrace& self, const Tensor& traced) {
  std::optional<KnownValues> known = known_values(self.arguments, traced);
  return known ? nb::make_tuple(wrap_tensor(known->values), known->state) : nb::object(nb::none());
}

/// For each view: the op's name, its arguments after the tensor, and the position of the result.
nb::list describe_views(const Tensor& traced) {
  nb::list steps;
  for (const auto& [call, result] : views_leading_to(traced)) {
    nb::list arguments;
    for (const ir::Argument& argument : std::span(call.arguments).subspan(1)) {
      arguments.append(export_argument(argument));
    }
    steps.append(nb::make_tuple(call.op->name, arguments, result));
  }
  return steps;
}

/// A view of a real tensor's bits as a dtype of the same width.
nb::object reinterpret(const Tensor& tensor, std::uint8_t dtype) {
  runtime::Array array = frontend::array_of(tensor);
  array.dtype = static_cast<DType>(dtype);
  ensure(size_of(array.dtype) == size_of(tensor.dtype()), "a reinterpreted view keeps its width");
  return wrap_tensor(frontend::make_tensor(std::move(array)));
}

/// Whether the trace depends on the value of this float argument, or on a comparison of it.
bool is_pinned(std::size_t position) {
  frontend::Trace& trace = frontend::Trace::current()->outermost();
  return trace.pinned_floats().contains(position) ||
         std::ranges::count(trace.float_guards().arguments(), position) > 0;
}

/// Gives the tensor and the name of its library.
nb::tuple describe_tensor(nb::handle object) {
  const std::optional<Imported> imported = import_real_tensor(object, Gradients::ignore);
  ensure(imported.has_value(), "only a tensor is described");
  return nb::make_tuple(wrap_tensor(imported->tensor), name_of(imported->library));
}

/// Whether the value marks a tensor's place in an outline.
bool is_marker(nb::handle value) {
  return nb::isinstance<Tensor>(value) &&
         std::holds_alternative<detail::MetaTensor>(
             frontend::state_of(nb::cast<const Tensor&>(value)).content);
}

}  // namespace

void bind_tracing(nb::module_& module) {
  using frontend::Trace;
  nb::class_<OpenTrace>(module, "Trace")
      .def("arguments", arguments_of)
      .def("add_tensor", add_tensor)
      .def("add_number", add_number)
      .def("known_values", values_if_known)
      .def_static("node_count", [] { return Trace::current()->graph().nodes().size(); })
      .def_static("is_written_since", is_written_since)
      .def_static("is_in_input", is_in_input)
      .def_static("writes_an_input", writes_an_input)
      .def_static("memory_of", memory_of)
      .def_static("views_leading_to", describe_views)
      .def_static("is_pinned", is_pinned);
  module.def("sees_stand_ins", sees_stand_ins);
  module.def("reinterpret", reinterpret);
  module.def("describe_tensor", describe_tensor);
  module.def("have_same_elements", have_same_elements);
  module.def("is_same_constant", is_same_constant, nb::arg("left").none(), nb::arg("right").none());
  module.def("is_writable", [](const Tensor& tensor) {
    const runtime::Array& array = frontend::array_of(tensor);
    return !array.read_only && !may_overlap_itself(array);
  });
  module.def("is_marker", is_marker, nb::arg("value").none());
  module.def("snapshot", [](const Tensor& tensor) { return wrap_tensor(snapshot(tensor)); });
  module.def("as_number",
             [](const Tensor& tensor) { return wrap_tensor(frontend::as_number(tensor)); });
  module.def("tensor_of_number",
             [](const Scalar& number) { return wrap_tensor(frontend::number_of(number)); });
}

}  // namespace frit::python
