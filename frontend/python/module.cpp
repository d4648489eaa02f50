// frit._core: the bases of Tensor, Size and Scalar, and errors.

#include <frit/ops/random.h>
#include <frit/version.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <sstream>

#include "codegen/disk_cache.h"
#include "frontend/dispatch/access.h"
#include "frontend/dispatch/dispatch.h"
#include "frontend/python/dlpack.h"
#include "frontend/python/draws.h"
#include "frontend/python/foreign.h"
#include "frontend/python/gpu.h"
#include "frontend/python/op_calls.h"
#include "frontend/python/values.h"
#include "frontend/tensor/scalar.h"
#include "runtime/core/allocator.h"

namespace frit::python {
namespace {

std::string text_of(const auto& value) {
  std::ostringstream stream;
  stream << value;
  return stream.str();
}

void raise_in_python(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const std::string_view message = error.what();
    const nb::object text = nb::steal(
        PyUnicode_DecodeUTF8(message.data(), static_cast<Py_ssize_t>(message.size()), "replace"));
    const nb::object type = package().error_classes[static_cast<int>(error.kind())];
    PyErr_SetObject(type.ptr(), text.attr("replace")("frit::", "frit.").ptr());
  }
}

void bind_disk_cache(nb::module_& module) {
  using codegen::DiskCache;
  module.def("has_disk_cache", [] { return DiskCache::from_environment().has_value(); });
  module.def("load_cached", [](const std::string& key) -> std::optional<nb::bytes> {
    const auto cache = DiskCache::from_environment();
    const auto data = cache ? cache->load(key) : std::nullopt;
    return data ? std::optional(nb::bytes(data->data(), data->size())) : std::nullopt;
  });
  module.def("store_cached", [](const std::string& key, const nb::bytes& data) {
    if (const auto cache = DiskCache::from_environment()) {
      cache->store(key, {data.c_str(), data.size()});
    }
  });
}

void bind_tensor(nb::module_& module) {
  nb::class_<Tensor>(module, "TensorBase")
      .def_prop_ro("_dtype", [](const Tensor& self) { return static_cast<int>(self.dtype()); })
      .def_prop_ro("ndim", &Tensor::rank)
      .def_prop_ro("shape", [](const Tensor& self) { return export_sizes(self.sizes()); })
      .def_prop_ro("_strides", [](const Tensor& self) { return export_sizes(self.strides()); })
      .def_prop_ro("_names", &Tensor::names)
      .def("_with_names",
           [](const Tensor& self, const std::vector<std::string>& names) {
             return wrap_tensor(self.with_names(names));
           })
      .def("numel", [](const Tensor& self) { return export_scalar(self.numel()); })
      .def("is_contiguous", &Tensor::is_contiguous)
      .def("numpy", [](const Tensor& self) { return to_library(self, Library::numpy); })
      .def("torch", [](const Tensor& self) { return to_library(self, Library::torch); })
      .def("_capsule", unversioned_capsule)
      .def("_versioned_capsule", versioned_capsule)
      .def("__repr__", text_of<Tensor>);
  module.def("as_tensor",
             [](nb::handle object) { return wrap_tensor(need_tensor(object).tensor); });
  module.def("manual_seed", manual_seed);
}

/// Applies one of the integer algebra's functions, which round as Python does.
Scalar on_sizes(ir::SymInt (*apply)(const ir::SymInt&, const ir::SymInt&), const Scalar& left,
                const Scalar& right) {
  return frontend::make_size(
      apply(frontend::sym_int_of(left.to_size()), frontend::sym_int_of(right.to_size())));
}

template <auto apply>
void def_on_numbers(nb::module_& module, const char* name) {
  module.def(name, [](nb::handle left, nb::handle right) {
    const std::optional<Scalar> first = import_scalar(left);
    const std::optional<Scalar> second = import_scalar(right);
    return first && second ? export_scalar(apply(*first, *second)) : nb::borrow(Py_NotImplemented);
  });
}

void bind_numbers(nb::module_& module) {
  using Given = const Scalar&;
  nb::class_<Scalar>(module, "Number")
      .def("__float__", &Scalar::to_double)
      .def("_integer", [](Given self) -> std::int64_t { return self.to_size(); })
      .def("__repr__", text_of<Scalar>);
  def_on_numbers<[](Given a, Given b) { return a + b; }>(module, "add");
  def_on_numbers<[](Given a, Given b) { return a - b; }>(module, "subtract");
  def_on_numbers<[](Given a, Given b) { return a * b; }>(module, "multiply");
  def_on_numbers<[](Given a, Given b) { return a / b; }>(module, "divide");
  def_on_numbers<detail::scalar_pow>(module, "power");
  def_on_numbers<frontend::is_math_error>(module, "is_math_error");
  module.def("scalar_math", [](const std::string& name, Given number) {
    return export_scalar(detail::scalar_math(name, number));
  });
  def_on_numbers<[](Given a, Given b) { return a == b; }>(module, "equal");
  def_on_numbers<[](Given a, Given b) { return a < b; }>(module, "less");
  def_on_numbers<[](Given a, Given b) { return a <= b; }>(module, "at_most");
  def_on_numbers<[](Given a, Given b) { return on_sizes(ir::floor_div, a, b); }>(module,
                                                                                 "quotient");
  def_on_numbers<[](Given a, Given b) { return on_sizes(ir::min, a, b); }>(module, "smaller");
  def_on_numbers<[](Given a, Given b) { return on_sizes(ir::max, a, b); }>(module, "larger");
}

void connect(nb::handle tensor_class, nb::handle size_class, nb::handle scalar_class,
             nb::handle error_classes, nb::handle split_node, nb::handle describe_line,
             nb::handle tracing, std::string folder) {
  package() = {tensor_class.inc_ref(),  size_class.inc_ref(), scalar_class.inc_ref(),
               error_classes.inc_ref(), split_node.inc_ref(), describe_line.inc_ref(),
               tracing.inc_ref(),       std::move(folder)};
}

}  // namespace
}  // namespace frit::python

NB_MODULE(_core, module) {
  using namespace frit::python;
  // The package's classes are kept for as long as the process lives.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(raise_in_python);
  import_numpy();
  module.attr("version") = std::string(frit::version());
  module.def("connect", connect);
  bind_tensor(module);
  bind_numbers(module);
  bind_ops(module);
  bind_draws(module);
  bind_devices(module);
  bind_reports(module);
  bind_tracing(module);
  bind_control_flow(module);
  bind_transforms(module);
  bind_function(module);
  bind_disk_cache(module);
  bind_stateful_function(module);
  bind_files(module);
  bind_model(module);
}
