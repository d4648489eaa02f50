#pragma once

// NumPy's and PyTorch's tensors, for values.cpp to choose between. All of it needs the GIL.

#include "frontend/python/gil.h"
#include "frontend/python/values.h"

namespace frit::python {

/// The deleter of memory that a Python object owns. It also leads back from an array to the object.
struct Owner {
  PyObject* object;
  Library library;
  /// Whether frit made the object, and no one else has seen it.
  bool is_fresh = false;

  void operator()(void* /*data*/) const {
    if (Py_IsInitialized() != 0) {
      const GilHolder gil;
      Py_DECREF(object);
    }
  }
};

inline std::shared_ptr<void> share(nb::handle object, Library library, std::byte* data) {
  return {data, Owner{object.inc_ref().ptr(), library}};
}

inline nb::handle owner_of(const runtime::Array& array, Library library) {
  const Owner* owner = std::get_deleter<Owner>(array.owner);
  return owner != nullptr && owner->library == library ? owner->object : nullptr;
}

inline bool is_owned_by(const runtime::Array& array, nb::handle object) {
  const Owner* owner = std::get_deleter<Owner>(array.owner);
  return owner != nullptr && object.is(owner->object);
}

inline nb::object checked(PyObject* result) {
  if (result == nullptr) {
    throw nb::python_error();
  }
  return nb::steal(result);
}

inline bool is_instance(nb::handle object, nb::handle type) {
  return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr())) != 0;
}

/// Null if the object's class has none. Unlike `hasattr`, it makes no exception to say so.
inline PyObject* class_attribute(nb::handle object, PyObject* name) {
  return _PyType_Lookup(Py_TYPE(object.ptr()), name);
}

inline std::int64_t width_of(DType dtype) {
  return static_cast<std::int64_t>(size_of(dtype));
}

bool is_ndarray(nb::handle object);
bool is_numpy_scalar(nb::handle object);
bool is_numpy_float(nb::handle object);
/// NumPy's bools count as integers here.
bool is_numpy_integer(nb::handle object);
Imported import_ndarray(nb::handle object, bool is_copy = false);
/// An array with no owner. Empty if frit cannot address the memory as it is.
std::optional<runtime::Array> borrow_ndarray(nb::handle object);
/// All that `borrow_ndarray` reads of an array, in a form that is quick to compare.
struct NdarrayLayout {
  struct Axis {
    std::int64_t size;
    std::int64_t byte_stride;
  };
  const void* data = nullptr;
  int type_and_flags = 0;
  detail::SmallVector<Axis, 2> axes = {};
};
NdarrayLayout ndarray_layout(nb::handle object);
bool has_layout(nb::handle object, const NdarrayLayout& layout);
nb::object export_ndarray(const runtime::Array& array);

/// False until the program has imported torch.
bool is_torch_tensor(nb::handle object);
Imported import_torch_tensor(nb::handle object, Gradients gradients);
/// Sets an array with no owner. False if the CPU cannot read the tensor where it lies.
bool borrow_torch_tensor(nb::handle object, runtime::Array& array);
/// Tensors that share memory come to share a storage.
void export_torch_tensors(std::span<const Tensor> tensors, std::span<nb::object> objects);
void increment_torch_version(nb::handle tensor);

}  // namespace frit::python
