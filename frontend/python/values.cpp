#include "frontend/python/values.h"

#include <nanobind/stl/string.h>

#include <algorithm>
#include <utility>

#include "frontend/dispatch/access.h"
#include "frontend/dispatch/exposure.h"
#include "frontend/dispatch/mode.h"
#include "frontend/python/dlpack.h"
#include "frontend/python/foreign.h"
#include "ir/base/fail.h"

namespace frit::python {
namespace {

using runtime::Array;

template <class Value>
nb::object instance_of(nb::handle subclass, Value value) {
  nb::object instance = nb::inst_alloc(subclass);
  new (nb::inst_ptr<Value>(instance)) Value(std::move(value));
  nb::inst_mark_ready(instance);
  return instance;
}

std::optional<Imported> import_foreign(nb::handle object, Gradients gradients) {
  if (is_ndarray(object)) {
    return import_ndarray(object);
  }
  if (is_torch_tensor(object)) {
    return import_torch_tensor(object, gradients);
  }
  if (is_dlpack_producer(object)) {
    // The methods of JAX's arrays and their like follow NumPy's, and not PyTorch's.
    const auto [tensor, is_copy] = import_through_dlpack(object);
    return Imported{tensor, tensor.device().is_gpu() ? Library::frit : Library::numpy, is_copy};
  }
  return std::nullopt;
}

/// A stand-in holds a traced tensor, and its class names the library whose rules it follows.
std::optional<Imported> import_stand_in(nb::handle object) {
  const nb::object library = nb::getattr(object.type(), "_frit_library", nb::none());
  if (library.is_none()) {
    return std::nullopt;
  }
  const nb::object tensor = object.attr("_frit_tensor");
  return Imported{nb::cast<const Tensor&>(tensor),
                  library.equal(nb::str("torch")) ? Library::torch : Library::numpy};
}

BodyScope*& innermost_body() {
  thread_local BodyScope* scope = nullptr;
  return scope;
}

/// Gives such text as "model.py:12: y = gelu(x)", for the innermost frame that is not the package's
/// own. A loop asks again and again, so it remembers each piece of code that it has met.
class UsersLine {
 public:
  std::string operator()() {
    if (BodyScope::current()->source) {
      return *BodyScope::current()->source;
    }
    for (nb::object held = nb::borrow(as_object(PyEval_GetFrame())); held.is_valid();) {
      auto* const frame = reinterpret_cast<PyFrameObject*>(held.ptr());
      if (Code& code = code_of(frame); code.is_users) {
        const int instruction = PyFrame_GetLasti(frame);
        if (!code.lines.contains(instruction)) {
          const nb::str line(package().describe_line(code.object.attr("co_filename"),
                                                     PyFrame_GetLineNumber(frame)));
          code.lines.emplace(instruction, line.c_str());
        }
        return code.lines.at(instruction);
      }
      held = nb::steal(as_object(PyFrame_GetBack(frame)));
    }
    return {};
  }

 private:
  struct Code {
    nb::object object;
    bool is_users = false;
    /// By the offset of an instruction.
    std::unordered_map<int, std::string> lines = {};
  };

  template <class Object>
  static PyObject* as_object(Object* pointer) {
    return reinterpret_cast<PyObject*>(pointer);
  }

  Code& code_of(PyFrameObject* frame) {
    const nb::object object = nb::steal(as_object(PyFrame_GetCode(frame)));
    if (const auto known = codes_.find(object.ptr()); known != codes_.end()) {
      return known->second;
    }
    const nb::bytes path(object.attr("co_filename").attr("encode")("utf-8", "replace"));
    const bool is_users = !std::string_view(path.c_str()).starts_with(package().folder);
    return codes_.emplace(object.ptr(), Code{object, is_users}).first->second;
  }

  std::unordered_map<PyObject*, Code> codes_;
};

}  // namespace

Package& package() {
  static Package package;
  return package;
}

std::optional<Imported> import_tensor(nb::handle object, Gradients gradients) {
  if (is_instance(object, package().tensor_class)) {
    return Imported{nb::cast<const Tensor&>(object), Library::frit};
  }
  BodyScope* const body = BodyScope::current();
  if (body == nullptr || frontend::Trace::current() == nullptr) {
    return import_foreign(object, gradients);
  }
  if (std::optional<Imported> imported = import_stand_in(object)) {
    return imported;
  }
  if (sees_stand_ins()) {
    std::optional<Imported> imported = import_foreign(object, gradients);
    if (imported) {
      const nb::object constant = package().tracing.attr("constant")(object);
      imported->tensor = nb::cast<const Tensor&>(constant);
    }
    return imported;
  }
  if (const auto known = body->captures.find(object.ptr()); known != body->captures.end()) {
    return known->second.imported;
  }
  std::optional<Imported> imported = import_foreign(object, gradients);
  if (imported && imported->is_copy) {
    fail(Error::Kind::unsupported,
         "a captured tensor must be read in place, and this {} has swapped bytes, odd strides or "
         "a lazy conjugate or negation; pass it as an argument",
         nb::inst_name(object).c_str());
  }
  if (imported) {
    body->captures.emplace(object.ptr(), BodyScope::Capture{nb::borrow(object), *imported});
  }
  return imported;
}

std::optional<Imported> import_real_tensor(nb::handle object, Gradients gradients) {
  if (is_instance(object, package().tensor_class)) {
    return Imported{nb::cast<const Tensor&>(object), Library::frit};
  }
  return import_foreign(object, gradients);
}

bool sees_stand_ins() {
  const BodyScope* const body = BodyScope::current();
  return body != nullptr && body->view == BodyScope::View::stand_ins;
}

bool is_scalar_stand_in(nb::handle object) {
  return sees_stand_ins() && nb::getattr(object.type(), "_frit_is_scalar", nb::none()).is(Py_True);
}

nb::object export_tensor(const Tensor& tensor, Library library) {
  const bool is_foreign =
      library == Library::torch || (library == Library::numpy && !tensor.device().is_gpu());
  if (!is_foreign || (BodyScope::current() != nullptr && !sees_stand_ins())) {
    return wrap_tensor(tensor);
  }
  if (BodyScope::current() != nullptr) {
    return package().tracing.attr("stand_in")(wrap_tensor(tensor), name_of(library));
  }
  return library == Library::torch ? export_tensors({&tensor, 1}, library).front()
                                   : export_ndarray(frontend::array_of(tensor));
}

std::vector<nb::object> export_tensors(std::span<const Tensor> tensors, Library library) {
  std::vector<nb::object> objects(tensors.size());
  if (library == Library::torch && BodyScope::current() == nullptr) {
    export_torch_tensors(tensors, objects);
  } else {
    std::ranges::transform(tensors, objects.begin(), [library](const Tensor& tensor) {
      return export_tensor(tensor, library);
    });
  }
  return objects;
}

const char* name_of(Library library) {
  if (library == Library::numpy) {
    return "numpy";
  }
  return library == Library::torch ? "torch" : "frit";
}

nb::object wrap_tensor(Tensor tensor) {
  return instance_of(package().tensor_class, std::move(tensor));
}

nb::object to_library(const Tensor& tensor, Library library) {
  if (!std::holds_alternative<Array>(frontend::state_of(tensor).content) ||
      !frontend::array_of(tensor).read_only) {
    frontend::readable_array(tensor);  // Raises in a trace.
  }
  if (library != Library::torch) {
    return export_ndarray(frontend::array_of(tensor));
  }
  nb::object object;
  export_torch_tensors({&tensor, 1}, {&object, 1});
  return object;
}

void rethrow_as_error(const nb::python_error& error) {
  int kind = 0;
  for (const nb::handle type : package().error_classes) {
    if (error.matches(type)) {
      throw Error(static_cast<Error::Kind>(kind), nb::str(error.value()).c_str());
    }
    ++kind;
  }
}

std::vector<DynamicAxes> dynamic_axes_of(const MarkedAxes& marked) {
  std::vector<DynamicAxes> marks;
  for (const auto& [tensor, axes] : marked) {
    marks.push_back({tensor, axes});
  }
  return marks;
}

void note_write(const Tensor& target) {
  if (frontend::inlines_calls()) {
    return;
  }
  const nb::handle owner = owner_of(frontend::array_of(target), Library::torch);
  if (owner.is_valid()) {
    increment_torch_version(owner);
  }
}

Imported need_tensor(nb::handle object) {
  std::optional<Imported> imported = import_tensor(object);
  if (!imported) {
    fail(Error::Kind::argument, "expected a tensor, got {}", nb::inst_name(object).c_str());
  }
  return *std::move(imported);
}

std::optional<Scalar> import_scalar(nb::handle object) {
  PyObject* const given = object.ptr();
  if (PyFloat_CheckExact(given)) {
    return PyFloat_AS_DOUBLE(given);
  }
  if (PyBool_Check(given)) {
    return given == Py_True;
  }
  if (PyLong_Check(given)) {
    int overflow = 0;
    const std::int64_t value = PyLong_AsLongLongAndOverflow(given, &overflow);
    if (overflow != 0) {
      fail(Error::Kind::argument, "the integer {} does not fit in 64 bits",
           nb::str(object).c_str());
    }
    return value;
  }
  if (nb::isinstance<Scalar>(object)) {
    return nb::cast<const Scalar&>(object);
  }
  if (PyFloat_Check(given) || is_numpy_float(object)) {
    return PyFloat_AsDouble(given);
  }
  if (is_numpy_integer(object)) {
    return import_scalar(object.attr("item")());
  }
  if (is_scalar_stand_in(object)) {
    const nb::object number = nb::getattr(object, "_frit_number", nb::none());
    return number.is_none() ? std::nullopt : import_scalar(number);
  }
  return std::nullopt;
}

nb::object export_scalar(const Scalar& scalar) {
  const bool is_float = scalar.kind() == Scalar::Kind::floating;
  if (scalar.is_symbolic()) {
    return instance_of(is_float ? package().scalar_class : package().size_class, scalar);
  }
  if (is_float) {
    return nb::float_(scalar.to_double());
  }
  const std::int64_t value = scalar.to_size();
  return scalar.kind() == Scalar::Kind::boolean ? nb::cast(value != 0) : nb::cast(value);
}

nb::tuple export_sizes(const Sizes& sizes) {
  nb::list items;
  for (const Size& size : sizes) {
    items.append(export_scalar(size));
  }
  return nb::tuple(items);
}

nb::object export_argument(const ir::Argument& argument) {
  return std::visit(
      []<class Value>(const Value& value) -> nb::object {
        if constexpr (std::same_as<Value, ir::SymInt>) {
          return export_scalar(frontend::make_size(value));
        } else if constexpr (std::same_as<Value, ir::Shape>) {
          Sizes sizes(value.size());
          std::ranges::transform(value, sizes.begin(), frontend::make_size);
          return export_sizes(sizes);
        } else if constexpr (std::same_as<Value, DType>) {
          return nb::cast(static_cast<int>(value));
        } else if constexpr (std::is_arithmetic_v<Value> || std::same_as<Value, std::string>) {
          return nb::cast(value);
        } else {
          return nb::none();
        }
      },
      argument);
}

BodyScope::BodyScope(View view)
    : view(view), hook_(UsersLine()), outer_(std::exchange(innermost_body(), this)) {}

BodyScope::~BodyScope() {
  innermost_body() = outer_;
}

BodyScope* BodyScope::current() {
  return innermost_body();
}

}  // namespace frit::python
