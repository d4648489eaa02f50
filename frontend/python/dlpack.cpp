#include "frontend/python/dlpack.h"

#include "frontend/dispatch/access.h"
#include "frontend/dispatch/exposure.h"
#include "frontend/python/foreign.h"
#include "frontend/python/gpu.h"
#include "frontend/tensor/dlpack.h"
#include "ir/base/fail.h"

namespace frit::python {
namespace {

/// A consumer renames the capsule when it takes the tensor over.
template <class Managed>
struct CapsuleNames;

template <>
struct CapsuleNames<DLManagedTensor> {
  static constexpr const char* fresh = "dltensor";
  static constexpr const char* used = "used_dltensor";
};

template <>
struct CapsuleNames<DLManagedTensorVersioned> {
  static constexpr const char* fresh = "dltensor_versioned";
  static constexpr const char* used = "used_dltensor_versioned";
};

/// Null unless the object is a capsule that still owns such a tensor.
template <class Managed>
Managed* tensor_in(PyObject* capsule) {
  const char* const name = CapsuleNames<Managed>::fresh;
  const bool owns = PyCapsule_IsValid(capsule, name) != 0;
  return owns ? static_cast<Managed*>(PyCapsule_GetPointer(capsule, name)) : nullptr;
}

template <class Managed>
Managed* take_from(nb::handle capsule) {
  auto* const managed = tensor_in<Managed>(capsule.ptr());
  if (managed != nullptr && PyCapsule_SetName(capsule.ptr(), CapsuleNames<Managed>::used) != 0) {
    throw nb::python_error();
  }
  return managed;
}

template <class Managed>
nb::object capsule_of(Managed* managed) {
  return checked(PyCapsule_New(managed, CapsuleNames<Managed>::fresh, [](PyObject* capsule) {
    if (auto* const unused = tensor_in<Managed>(capsule)) {
      unused->deleter(unused);
    }
  }));
}

Device announced_device(nb::handle producer) {
  if (!nb::hasattr(producer, "__dlpack_device__")) {
    return {};
  }
  const nb::object pair = producer.attr("__dlpack_device__")();
  // The items may be members of an enum.
  const auto number = [&pair](int position) {
    return nb::cast<int>(checked(PyNumber_Long(nb::object(pair[position]).ptr())));
  };
  return frontend::device_from_dlpack({static_cast<DLDeviceType>(number(0)), number(1)});
}

nb::object request_capsule(nb::handle producer) {
  nb::dict options;
  if (const Device device = announced_device(producer); device.is_gpu()) {
    options["stream"] = dlpack_stream(device);
  }
  const auto [major, minor] = frontend::dlpack_version;
  try {
    return producer.attr("__dlpack__")(nb::arg("max_version") = nb::make_tuple(major, minor),
                                       **options);
  } catch (const nb::python_error& error) {
    // This is how the protocol recognises a producer that predates the keyword.
    if (!error.matches(PyExc_TypeError)) {
      throw;
    }
  }
  return producer.attr("__dlpack__")(**options);
}

Tensor read_only(const Tensor& tensor) {
  runtime::Array array = frontend::array_of(tensor);
  array.read_only = true;
  return frontend::make_tensor(std::move(array));
}

}  // namespace

bool is_dlpack_producer(nb::handle object) {
  static PyObject* const name = PyUnicode_InternFromString("__dlpack__");
  // The scalars of recent NumPy export DLPack too, but they are numbers.
  return class_attribute(object, name) != nullptr && !is_numpy_scalar(object);
}

ProducedTensor import_through_dlpack(nb::handle producer) {
  const nb::object capsule = request_capsule(producer);
  if (auto* const managed = take_from<DLManagedTensorVersioned>(capsule)) {
    const Tensor tensor = Tensor::from_dlpack_versioned(managed);
    const bool is_copy = (managed->flags & frontend::dlpack_is_copied) != 0;
    return {is_copy ? read_only(tensor) : tensor, is_copy};
  }
  if (auto* const managed = take_from<DLManagedTensor>(capsule)) {
    return {read_only(Tensor::from_dlpack(managed))};
  }
  fail(Error::Kind::argument, "__dlpack__ of {} must give an unused DLPack capsule, got {}",
       nb::inst_name(producer).c_str(), nb::repr(capsule).c_str());
}

nb::object unversioned_capsule(const Tensor& tensor) {
  if (frontend::readable_array(tensor).read_only) {
    throw nb::buffer_error(
        "a consumer that predates DLPack 1 cannot be told that the tensor is read-only; clone it");
  }
  return capsule_of(tensor.to_dlpack());
}

nb::object versioned_capsule(const Tensor& tensor, bool is_copy) {
  DLManagedTensorVersioned* const managed = tensor.to_dlpack_versioned();
  managed->flags |= is_copy ? frontend::dlpack_is_copied : 0;
  return capsule_of(managed);
}

}  // namespace frit::python
