#include "frontend/python/values.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <dlpack/dlpack.h>
#include <nanobind/stl/string.h>
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>
#include <utility>

#include "frontend/access.h"
#include "frontend/dlpack.h"
#include "frontend/gpu_eager.h"
#include "frontend/python/gpu.h"
#include "frontend/sandbox.h"
#include "ir/dtypes.h"
#include "ir/fail.h"
#include "runtime/eager/elements.h"
#include "runtime/gpu/allocator.h"

namespace frit::python {
namespace {

using runtime::Array;

/// The deleter of memory that a Python object owns. It also leads back from an array to the object.
struct Owner {
  PyObject* object;
  Library library;
  /// Whether frit made the object, and no one else has seen it.
  bool is_fresh = false;

  void operator()(void* /*data*/) const {
    if (Py_IsInitialized() != 0) {
      const nb::gil_scoped_acquire gil;
      Py_DECREF(object);
    }
  }
};

std::shared_ptr<void> share(nb::handle object, Library library, std::byte* data) {
  return {data, Owner{object.inc_ref().ptr(), library}};
}

nb::handle owner_of(const Array& array, Library library) {
  const Owner* owner = std::get_deleter<Owner>(array.owner);
  return owner != nullptr && owner->library == library ? owner->object : nullptr;
}

nb::object checked(PyObject* result) {
  if (result == nullptr) {
    throw nb::python_error();
  }
  return nb::steal(result);
}

std::string attribute_text(nb::handle object, const char* name) {
  return nb::cast<std::string>(checked(PyObject_Str(nb::getattr(object, name).ptr())));
}

std::int64_t width_of(DType dtype) {
  return static_cast<std::int64_t>(size_of(dtype));
}

nb::list list_of(const runtime::Extents& values) {
  nb::list list;
  for (const std::int64_t value : values) {
    list.append(value);
  }
  return list;
}

template <class Value>
nb::object instance_of(nb::handle subclass, Value value) {
  nb::object instance = nb::inst_alloc(subclass);
  new (nb::inst_ptr<Value>(instance)) Value(std::move(value));
  nb::inst_mark_ready(instance);
  return instance;
}

bool is_instance(nb::handle object, nb::handle type) {
  return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr())) != 0;
}

// NumPy

/// In the order of DType. NumPy has no bf16 of its own.
constexpr std::array<int, 12> numpy_types = {
    NPY_BOOL,    NPY_UINT8,  NPY_INT8,    NPY_INT16,   NPY_INT32,     NPY_INT64,
    NPY_FLOAT16, NPY_NOTYPE, NPY_FLOAT32, NPY_FLOAT64, NPY_COMPLEX64, NPY_COMPLEX128};

PyArrayObject* as_ndarray(nb::handle object) {
  return reinterpret_cast<PyArrayObject*>(object.ptr());
}

DType numpy_dtype(nb::handle object) {
  const int given = PyArray_TYPE(as_ndarray(object));
  const auto* known = std::ranges::find(numpy_types, given == NPY_LONGLONG ? NPY_INT64 : given);
  if (known != numpy_types.end()) {
    return static_cast<DType>(known - numpy_types.begin());
  }
  const std::string name = attribute_text(object, "dtype");
  if (name != "bfloat16") {
    fail(Error::Kind::dtype, "frit has no dtype for NumPy's {}", name);
  }
  return DType::bf16;
}

/// Empty if the bytes are swapped, or a stride is not a whole number of elements.
std::optional<Array> numpy_layout(nb::handle object) {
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

Imported import_ndarray(nb::handle object, bool is_copy = false) {
  if (!PyArray_CheckExact(object.ptr()) && nb::hasattr(object, "mask")) {
    fail(Error::Kind::argument, "a masked array would lose its mask; pass array.filled()");
  }
  std::optional<Array> array = numpy_layout(object);
  if (!array) {
    const nb::object native = object.attr("dtype").attr("newbyteorder")("=");
    return import_ndarray(object.attr("astype")(native), true);
  }
  array->owner = share(object, Library::numpy, array->data);
  array->read_only |= is_copy;
  return {frontend::make_tensor(*std::move(array)), Library::numpy, is_copy};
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

// PyTorch, through DLPack 1's table of C functions, which older DLPack headers lack.

struct VersionedTensor {
  std::array<std::uint32_t, 2> version;
  void* context;
  void (*deleter)(VersionedTensor* self);
  std::uint64_t flags;
  DLTensor tensor;
};

struct ExchangeTable {
  std::array<std::uint32_t, 2> version;
  void* older_table;
  void* allocate;
  void* to_managed;
  int (*from_managed)(VersionedTensor* tensor, PyObject** object);
  int (*describe)(PyObject* object, DLTensor* tensor);
  int (*current_stream)(DLDeviceType type, std::int32_t index, void** stream);
};

struct Torch {
  nb::handle module;
  nb::handle tensor_class;
  nb::handle requires_grad;
  nb::handle is_neg;
  const ExchangeTable* exchange = nullptr;
};

/// Null until the program has imported torch.
const Torch* find_torch() {
  static Torch torch;
  if (torch.exchange == nullptr) {
    const nb::handle module = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
    if (!module.is_valid() || !nb::hasattr(module, "Tensor")) {
      return nullptr;
    }
    nb::object tensor_class = module.attr("Tensor");
    const nb::object table = nb::getattr(tensor_class, "__dlpack_c_exchange_api__", nb::none());
    if (PyCapsule_IsValid(table.ptr(), "dlpack_exchange_api") == 0) {
      return nullptr;
    }
    torch = {module.inc_ref(), tensor_class.release(), PyUnicode_InternFromString("requires_grad"),
             PyUnicode_InternFromString("is_neg"),
             static_cast<ExchangeTable*>(PyCapsule_GetPointer(table.ptr(), "dlpack_exchange_api"))};
  }
  return &torch;
}

const Torch& need_torch() {
  if (find_torch() == nullptr) {
    nb::module_::import_("torch");
  }
  if (find_torch() == nullptr) {
    fail(Error::Kind::unsupported, "frit needs PyTorch 2.11 or later");
  }
  return *find_torch();
}

Array torch_layout(const Torch& torch, nb::handle object) {
  DLTensor given{.device = {kDLCPU, 0}};
  if (torch.exchange->describe(object.ptr(), &given) != 0) {
    throw nb::python_error();
  }
  if (given.ndim > ir::max_rank) {
    fail(Error::Kind::resource, "a tensor has at most {} axes, got {}", ir::max_rank, given.ndim);
  }
  Array array{.dtype = frontend::dtype_from_dlpack(given.dtype),
              .sizes = {given.shape, given.shape + given.ndim},
              .strides = {given.strides, given.strides + given.ndim},
              .data = static_cast<std::byte*>(given.data) + given.byte_offset,
              .device = frontend::device_from_dlpack(given.device)};
  if (given.data == nullptr && array.numel() != 0) {
    fail(Error::Kind::unsupported, "this {} has no memory", nb::inst_name(object).c_str());
  }
  return array;
}

void refuse_gradient(const Torch& torch, nb::handle object) {
  if (nb::getattr(object, torch.requires_grad).is(Py_True) &&
      torch.module.attr("is_grad_enabled")().is(Py_True)) {
    fail(Error::Kind::unsupported,
         "a tensor requires a gradient, which would be lost here. Use torch.compile(model, "
         "backend=\"frit\") to train, or else detach it or run under torch.no_grad()");
  }
}

Imported import_torch(const Torch& torch, nb::handle object, bool is_copy = false) {
  Array array = torch_layout(torch, object);
  // PyTorch conjugates and negates lazily, with flags that DLPack does not carry.
  if (checked(PyObject_CallMethodNoArgs(object.ptr(), torch.is_neg.ptr())).is(Py_True) ||
      (ir::is_complex(array.dtype) && object.attr("is_conj")().is(Py_True))) {
    return import_torch(torch, object.attr("resolve_conj")().attr("resolve_neg")(), true);
  }
  if (array.device.is_gpu()) {
    borrow_from_torch(array.device.kind());
  }
  array.owner = share(object, Library::torch, array.data);
  array.read_only = is_copy;
  return {frontend::make_tensor(std::move(array)), Library::torch, is_copy};
}

nb::object new_torch_tensor(const Torch& torch, Array array) {
  struct Exported {
    Array array;
    VersionedTensor managed = {
        .version = {1, 0},
        .context = this,
        .deleter = [](VersionedTensor* self) { delete static_cast<Exported*>(self->context); },
        .tensor = {.data = array.data,
                   .device = frontend::dlpack_device(array.device),
                   .ndim = static_cast<int>(array.rank()),
                   .dtype = frontend::dlpack_type(array.dtype),
                   .shape = array.sizes.data(),
                   .strides = array.strides.data()}};
  };
  const Device device = array.device;
  runtime::gpu::Allocator::note_export(array);
  auto* const exported = new Exported{std::move(array)};
  PyObject* result = nullptr;
  if (torch.exchange->from_managed(&exported->managed, &result) != 0) {
    throw nb::python_error();
  }
  nb::object tensor = nb::steal(result);
  if (device.is_gpu()) {
    borrow_from_torch(device.kind());
  }
  return tensor;
}

/// PyTorch has neither negative strides nor read-only tensors.
bool torch_can_share(const Array& array) {
  return !array.read_only &&
         std::ranges::none_of(array.strides, [](std::int64_t stride) { return stride < 0; });
}

/// Views of one torch tensor or of one allocation share a storage, and with it a version counter.
class TorchExporter {
 public:
  explicit TorchExporter(std::span<const Tensor> tensors) {
    for (const Tensor& tensor : tensors.size() > 1 ? tensors : tensors.first(0)) {
      const Array& array = frontend::array_of(tensor);
      Allocation& allocation = allocations_[array.owner.get()];
      allocation.end = std::max(allocation.end, end_of(array));
      ++allocation.views;
    }
  }

  nb::object operator()(const Array& array) {
    if (!torch_can_share(array)) {
      if (array.device.is_gpu()) {
        return (*this)(without_gil([&] { return frontend::packed(array); }));
      }
      Array copy = runtime::eager::allocate_contiguous(array.dtype, array.sizes);
      runtime::eager::copy_elements(copy, array);
      return new_torch_tensor(torch_, std::move(copy));
    }
    if (nb::object fresh = take_fresh(array); fresh.is_valid()) {
      return fresh;
    }
    const nb::object base = base_of(array);
    const nb::object view = base.is_valid() ? view_of(base, array) : nb::object();
    return view.is_valid() ? view : new_torch_tensor(torch_, array);
  }

 private:
  struct Allocation {
    std::byte* end = nullptr;
    int views = 0;
    nb::object flat;
  };

  static std::byte* end_of(const Array& array) { return array.data + byte_range(array).end; }

  /// The very tensor that was allocated for the array, since autograd restricts views. Null if
  /// there is none.
  [[nodiscard]] nb::object take_fresh(const Array& array) const {
    Owner* const owner = std::get_deleter<Owner>(array.owner);
    if (owner == nullptr || !owner->is_fresh) {
      return {};
    }
    const nb::handle tensor = owner->object;
    const Array layout = torch_layout(torch_, tensor);
    if (layout.dtype != array.dtype) {
      return {};
    }
    owner->is_fresh = false;
    if (layout.data != array.data || layout.sizes != array.sizes ||
        layout.strides != array.strides) {
      const std::int64_t offset =
          layout.numel() == 0 ? 0 : (array.data - layout.data) / width_of(array.dtype);
      tensor.attr("as_strided_")(list_of(array.sizes), list_of(array.strides), offset);
    }
    return nb::borrow(tensor);
  }

  /// Null if PyTorch cannot express the view.
  [[nodiscard]] nb::object view_of(const nb::object& base, const Array& array) const {
    const Array layout = torch_layout(torch_, base);
    if (layout.numel() == 0 || ir::real_dtype(layout.dtype) != ir::real_dtype(array.dtype)) {
      return {};
    }
    if (ir::is_complex(layout.dtype) && !ir::is_complex(array.dtype)) {
      return view_of(torch_.module.attr("view_as_real")(base), array);
    }
    const std::int64_t offset = nb::cast<std::int64_t>(base.attr("storage_offset")()) +
                                ((array.data - layout.data) / width_of(layout.dtype));
    if (layout.dtype == array.dtype) {
      return base.attr("as_strided")(list_of(array.sizes), list_of(array.strides), offset);
    }
    if (offset % 2 != 0) {
      return {};
    }
    Array parts{layout.dtype, array.sizes, array.strides, array.data};
    std::ranges::for_each(parts.strides, [](std::int64_t& stride) { stride *= 2; });
    parts.sizes.push_back(2);
    parts.strides.push_back(1);
    return torch_.module.attr("view_as_complex")(view_of(base, parts));
  }

  nb::object base_of(const Array& array) {
    if (const nb::handle owner = owner_of(array, Library::torch); owner.is_valid()) {
      return nb::borrow(owner);
    }
    auto* const start = static_cast<std::byte*>(array.owner.get());
    const auto found = allocations_.find(start);
    const bool is_alone = found == allocations_.end() || found->second.views == 1;
    if ((is_alone && start == array.data) || start == nullptr || start > array.data ||
        (array.data - start) % width_of(array.dtype) != 0) {
      return {};
    }
    Allocation& allocation = allocations_[start];
    if (!allocation.flat.is_valid()) {
      const std::int64_t bytes = std::max(allocation.end, end_of(array)) - start;
      const DType dtype = ir::real_dtype(array.dtype);
      allocation.flat = new_torch_tensor(torch_, {.dtype = dtype,
                                                  .sizes = {bytes / width_of(dtype)},
                                                  .strides = {1},
                                                  .data = start,
                                                  .owner = array.owner,
                                                  .device = array.device});
    }
    return allocation.flat;
  }

  const Torch& torch_ = need_torch();
  std::unordered_map<void*, Allocation> allocations_;
};

Device announced_device(nb::handle object) {
  if (!nb::hasattr(object, "__dlpack_device__")) {
    return {};
  }
  const nb::object pair = object.attr("__dlpack_device__")();
  const auto number = [&pair](int position) { return static_cast<int>(nb::int_(pair[position])); };
  return frontend::device_from_dlpack({static_cast<DLDeviceType>(number(0)), number(1)});
}

std::optional<Imported> import_foreign(nb::handle object, Gradients gradients) {
  if (PyArray_Check(object.ptr())) {
    return import_ndarray(object);
  }
  if (const Torch* torch = find_torch(); torch && is_instance(object, torch->tensor_class)) {
    if (gradients == Gradients::refuse) {
      refuse_gradient(*torch, object);
    }
    return import_torch(*torch, object);
  }
  if (nb::hasattr(object.type(), "__dlpack__")) {
    if (const Device device = announced_device(object); device.is_gpu()) {
      return Imported{import_through_dlpack(object, device), Library::frit};
    }
    return import_ndarray(nb::module_::import_("numpy").attr("from_dlpack")(object));
  }
  return std::nullopt;
}

BodyScope*& innermost_body() {
  thread_local BodyScope* scope = nullptr;
  return scope;
}

/// Such as "model.py:12: y = gelu(x)": the innermost frame that is not the package's own.
std::string users_line() {
  if (BodyScope::current()->source) {
    return *BodyScope::current()->source;
  }
  const auto as_object = [](auto* pointer) { return reinterpret_cast<PyObject*>(pointer); };
  for (nb::object held = nb::borrow(as_object(PyEval_GetFrame())); held.is_valid();) {
    auto* const frame = reinterpret_cast<PyFrameObject*>(held.ptr());
    const nb::object path = nb::steal(as_object(PyFrame_GetCode(frame))).attr("co_filename");
    const nb::bytes encoded(path.attr("encode")("utf-8", "replace"));
    const std::string_view file = encoded.c_str();
    if (!file.starts_with(package().folder)) {
      return nb::str(package().describe_line(path, PyFrame_GetLineNumber(frame))).c_str();
    }
    held = nb::steal(as_object(PyFrame_GetBack(frame)));
  }
  return {};
}

}  // namespace

Package& package() {
  static Package package;
  return package;
}

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) {
    throw nb::python_error();
  }
}

std::optional<Imported> import_tensor(nb::handle object, Gradients gradients) {
  if (is_instance(object, package().tensor_class)) {
    return Imported{nb::cast<const Tensor&>(object), Library::frit};
  }
  BodyScope* const body = BodyScope::current();
  if (body == nullptr || frontend::Trace::current() == nullptr) {
    return import_foreign(object, gradients);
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

std::vector<nb::object> export_tensors(std::span<const Tensor> tensors, Library library) {
  std::vector<nb::object> objects(tensors.size());
  library = BodyScope::current() != nullptr ? Library::frit : library;
  if (library == Library::torch) {
    TorchExporter exporter(tensors);
    std::ranges::transform(tensors, objects.begin(), std::ref(exporter), frontend::array_of);
  } else if (library == Library::numpy) {
    std::ranges::transform(tensors, objects.begin(), [](const Tensor& tensor) {
      return tensor.device().is_gpu() ? wrap_tensor(tensor)
                                      : export_ndarray(frontend::array_of(tensor));
    });
  } else {
    std::ranges::transform(tensors, objects.begin(), wrap_tensor);
  }
  return objects;
}

nb::object wrap_tensor(Tensor tensor) {
  return instance_of(package().tensor_class, std::move(tensor));
}

nb::object to_library(const Tensor& tensor, Library library) {
  static_cast<void>(tensor.data());
  const Array& array = frontend::array_of(tensor);
  return library == Library::torch ? TorchExporter({})(array) : export_ndarray(array);
}

void* torch_stream(Device gpu) {
  const DLDevice device = frontend::dlpack_device(gpu);
  void* stream = nullptr;
  if (find_torch()->exchange->current_stream(device.device_type, device.device_id, &stream) != 0) {
    const nb::gil_scoped_acquire gil;
    throw nb::python_error();
  }
  return stream;
}

void allocate_in_torch(Array& layout) {
  // In the order of DType.
  static constexpr std::array dtype_names = {"bool",    "uint8",   "int8",      "int16",
                                             "int32",   "int64",   "float16",   "bfloat16",
                                             "float32", "float64", "complex64", "complex128"};
  const Torch& torch = need_torch();
  const nb::object tensor = torch.module.attr("empty_strided")(
      list_of(layout.sizes), list_of(layout.strides),
      nb::arg("dtype") = torch.module.attr(dtype_names.at(static_cast<std::size_t>(layout.dtype))),
      nb::arg("device") = fmt::format("cuda:{}", layout.device.index()));
  layout.data = torch_layout(torch, tensor).data;
  layout.owner = {layout.data, Owner{tensor.inc_ref().ptr(), Library::torch, true}};
}

std::string layout_key(nb::handle object) {
  const std::optional<Imported> imported = import_foreign(object, Gradients::refuse);
  ensure(imported.has_value(), "a captured object is a tensor");
  const Array& array = frontend::array_of(imported->tensor);
  std::string key{static_cast<char>(array.dtype), static_cast<char>(array.read_only)};
  key.append(reinterpret_cast<const char*>(&array.data), sizeof(array.data));
  for (const runtime::Extents* values : {&array.sizes, &array.strides}) {
    key.append(reinterpret_cast<const char*>(values->data()),
               values->size() * sizeof(std::int64_t));
  }
  return key;
}

void note_write(const Tensor& target) {
  if (frontend::Trace::current() != nullptr || frontend::Sandbox::current() != nullptr) {
    return;
  }
  const nb::handle owner = owner_of(frontend::array_of(target), Library::torch);
  if (owner.is_valid()) {
    need_torch().module.attr("autograd").attr("graph").attr("increment_version")(owner);
  }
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
  if (PyFloat_Check(given) || PyArray_IsScalar(given, Floating)) {
    return PyFloat_AsDouble(given);
  }
  if (PyArray_IsScalar(given, Integer) || PyArray_IsScalar(given, Bool)) {
    return import_scalar(object.attr("item")());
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

BodyScope::BodyScope() : hook_(users_line), outer_(std::exchange(innermost_body(), this)) {}

BodyScope::~BodyScope() {
  innermost_body() = outer_;
}

BodyScope* BodyScope::current() {
  return innermost_body();
}

}  // namespace frit::python
