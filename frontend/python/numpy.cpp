// NumPy's arrays and scalars, through its C API.

#include "frontend/python/foreign.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <nanobind/stl/string.h>
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>

#include "frontend/dispatch/access.h"
#include "ir/base/dtypes.h"
#include "ir/base/fail.h"

namespace frit::python {
namespace {

using runtime::Array;

std::string attribute_text(nb::handle object, const char* name) {
  return nb::cast<std::string>(checked(PyObject_Str(nb::getattr(object, name).ptr())));
}

/// In the order of DType. NumPy has no bf16 of its own.
constexpr std::array<int, ir::dtype_count> numpy_types = {
    NPY_BOOL,      NPY_UINT8,      NPY_INT8,   NPY_INT16,   NPY_INT32,
    NPY_INT64,     NPY_FLOAT16,    NPY_NOTYPE, NPY_FLOAT32, NPY_FLOAT64,
    NPY_COMPLEX64, NPY_COMPLEX128, NPY_UINT16, NPY_UINT32,  NPY_UINT64};

PyArrayObject* as_ndarray(nb::handle object) {
  return reinterpret_cast<PyArrayObject*>(object.ptr());
}

DType numpy_dtype(nb::handle object) {
  int given = PyArray_TYPE(as_ndarray(object));
  if (given == NPY_LONGLONG || given == NPY_ULONGLONG) {
    given = given == NPY_LONGLONG ? NPY_INT64 : NPY_UINT64;
  }
  const auto* known = std::ranges::find(numpy_types, given);
  if (known != numpy_types.end()) {
    return static_cast<DType>(known - numpy_types.begin());
  }
  const std::string name = attribute_text(object, "dtype");
  if (name != "bfloat16") {
    fail(Error::Kind::dtype, "frit has no dtype for NumPy's {}", name);
  }
  return DType::bf16;
}

PyArray_Descr* numpy_descriptor(DType dtype) {
  if (dtype != DType::bf16) {
    return PyArray_DescrFromType(numpy_types.at(static_cast<std::size_t>(dtype)));
  }
  const nb::object extra = nb::steal(PyImport_ImportModule("ml_dtypes"));
  if (!extra.is_valid()) {
    PyErr_Clear();
    fail(Error::Kind::dtype, "NumPy needs the package ml_dtypes to hold bfloat16");
  }
  return PyArray_DescrFromTypeObject(nb::object(extra.attr("bfloat16")).ptr());
}

int type_and_flags(PyArrayObject* array) {
  return (PyArray_TYPE(array) * 4) + (PyArray_ISNOTSWAPPED(array) ? 2 : 0) +
         (PyArray_ISWRITEABLE(array) ? 1 : 0);
}

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) {
    throw nb::python_error();
  }
}

bool is_ndarray(nb::handle object) {
  return PyArray_Check(object.ptr());
}

bool is_numpy_scalar(nb::handle object) {
  return PyArray_IsScalar(object.ptr(), Generic);
}

bool is_numpy_float(nb::handle object) {
  return PyArray_IsScalar(object.ptr(), Floating);
}

bool is_numpy_integer(nb::handle object) {
  return PyArray_IsScalar(object.ptr(), Integer) || PyArray_IsScalar(object.ptr(), Bool);
}

std::optional<Array> borrow_ndarray(nb::handle object) {
  PyArrayObject* const given = as_ndarray(object);
  const npy_intp* const sizes = PyArray_DIMS(given);
  Array array{.dtype = numpy_dtype(object),
              .sizes = {sizes, sizes + PyArray_NDIM(given)},
              .strides = runtime::Extents(PyArray_NDIM(given)),
              .data = static_cast<std::byte*>(PyArray_DATA(given)),
              .read_only = !PyArray_ISWRITEABLE(given)};
  const std::int64_t width = width_of(array.dtype);
  for (int axis = 0; axis < PyArray_NDIM(given); ++axis) {
    const std::int64_t stride = PyArray_STRIDE(given, axis);
    if (stride % width != 0 && sizes[axis] > 1) {
      return std::nullopt;
    }
    array.strides[axis] = stride / width;
  }
  return PyArray_ISNOTSWAPPED(given) ? std::optional(std::move(array)) : std::nullopt;
}

Imported import_ndarray(nb::handle object, bool is_copy) {
  if (!PyArray_CheckExact(object.ptr()) && nb::hasattr(object, "mask")) {
    fail(Error::Kind::argument, "a masked array would lose its mask; pass array.filled()");
  }
  std::optional<Array> array = borrow_ndarray(object);
  if (!array) {
    const nb::object native = object.attr("dtype").attr("newbyteorder")("=");
    return import_ndarray(object.attr("astype")(native), true);
  }
  array->owner = share(object, Library::numpy, array->data);
  array->read_only |= is_copy;
  return {frontend::make_tensor(*std::move(array)), Library::numpy, is_copy};
}

NdarrayLayout ndarray_layout(nb::handle object) {
  PyArrayObject* const given = as_ndarray(object);
  NdarrayLayout layout{PyArray_DATA(given), type_and_flags(given)};
  for (int axis = 0; axis < PyArray_NDIM(given); ++axis) {
    layout.axes.push_back({PyArray_DIM(given, axis), PyArray_STRIDE(given, axis)});
  }
  return layout;
}

bool has_layout(nb::handle object, const NdarrayLayout& layout) {
  PyArrayObject* const given = as_ndarray(object);
  if (PyArray_DATA(given) != layout.data || type_and_flags(given) != layout.type_and_flags ||
      PyArray_NDIM(given) != std::ssize(layout.axes)) {
    return false;
  }
  int axis = 0;
  for (const auto [size, stride] : layout.axes) {
    if (PyArray_DIM(given, axis) != size || PyArray_STRIDE(given, axis) != stride) {
      return false;
    }
    ++axis;
  }
  return true;
}

nb::object export_ndarray(const Array& array) {
  if (array.device.is_gpu()) {
    fail(Error::Kind::device, "NumPy cannot hold {} on {}; call .cpu() first",
         to_string(array.type()), to_string(array.device));
  }
  std::array<npy_intp, ir::max_rank> strides;
  std::ranges::transform(array.strides, strides.begin(),
                         [&](std::int64_t stride) { return stride * width_of(array.dtype); });
  nb::object result = checked(
      PyArray_NewFromDescr(&PyArray_Type, numpy_descriptor(array.dtype),
                           static_cast<int>(array.rank()), array.sizes.data(), strides.data(),
                           array.data, array.read_only ? 0 : NPY_ARRAY_WRITEABLE, nullptr));
  nb::object base = nb::borrow(owner_of(array, Library::numpy));
  if (!base.is_valid()) {
    base = nb::capsule(new std::shared_ptr<void>(array.owner), [](void* owner) noexcept {
      delete static_cast<std::shared_ptr<void>*>(owner);
    });
  }
  if (PyArray_SetBaseObject(as_ndarray(result), base.release().ptr()) != 0) {
    throw nb::python_error();
  }
  return result;
}

}  // namespace frit::python
