// PyTorch's tensors, through DLPack 1's table of C functions, which older DLPack headers lack.

#include <dlpack/dlpack.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <array>
#include <utility>

#include "frontend/compile/compiled_eager.h"
#include "frontend/dispatch/access.h"
#include "frontend/dispatch/determinism.h"
#include "frontend/python/foreign.h"
#include "frontend/python/gil.h"
#include "frontend/python/gpu.h"
#include "frontend/tensor/dlpack.h"
#include "ir/base/dtypes.h"
#include "ir/base/fail.h"
#include "runtime/eager/elements.h"
#include "runtime/gpu/allocator.h"

namespace frit::python {
namespace {

using runtime::Array;

nb::list list_of(const runtime::Extents& values) {
  nb::list list;
  for (const std::int64_t value : values) {
    list.append(value);
  }
  return list;
}

struct ExchangeTable {
  std::array<std::uint32_t, 2> version;
  void* older_table;
  void* allocate;
  void* to_managed;
  int (*from_managed)(DLManagedTensorVersioned* tensor, PyObject** object);
  int (*describe)(PyObject* object, DLTensor* tensor);
  int (*current_stream)(DLDeviceType type, std::int32_t index, void** stream);
};

struct Torch {
  nb::handle module;
  nb::handle tensor_class;
  nb::handle requires_grad;
  nb::handle is_neg;
  nb::handle is_deterministic;
  const ExchangeTable* exchange = nullptr;
};

/// What frit uses of PyTorch. It is null until the program has imported torch.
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
    torch = {module.inc_ref(),
             tensor_class.release(),
             PyUnicode_InternFromString("requires_grad"),
             PyUnicode_InternFromString("is_neg"),
             nb::getattr(module.attr("_C"), "_get_deterministic_algorithms").release(),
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

/// PyTorch conjugates and negates lazily, with flags that DLPack does not carry.
bool is_lazy(const Torch& torch, nb::handle object, DType dtype) {
  return checked(PyObject_CallMethodNoArgs(object.ptr(), torch.is_neg.ptr())).is(Py_True) ||
         (ir::is_complex(dtype) && object.attr("is_conj")().is(Py_True));
}

Imported import_torch(const Torch& torch, nb::handle object, bool is_copy = false) {
  Array array = torch_layout(torch, object);
  if (is_lazy(torch, object, array.dtype)) {
    return import_torch(torch, object.attr("resolve_conj")().attr("resolve_neg")(), true);
  }
  if (array.device.is_gpu()) {
    borrow_from_torch(array.device.kind());
    frontend::follow_framework_determinism(torch.is_deterministic().is(Py_True));
  }
  array.owner = share(object, Library::torch, array.data);
  array.read_only = is_copy;
  return {frontend::make_tensor(std::move(array)), Library::torch, is_copy};
}

nb::object new_torch_tensor(const Torch& torch, Array array) {
  struct Exported {
    Array array;
    DLManagedTensorVersioned managed = {
        .version = frontend::dlpack_version,
        .manager_ctx = this,
        .deleter =
            [](DLManagedTensorVersioned* self) {
              delete static_cast<Exported*>(self->manager_ctx);
            },
        .dl_tensor = {.data = array.data,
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

}  // namespace

bool is_torch_tensor(nb::handle object) {
  const Torch* const torch = find_torch();
  return torch != nullptr && is_instance(object, torch->tensor_class);
}

Imported import_torch_tensor(nb::handle object, Gradients gradients) {
  const Torch& torch = need_torch();
  if (gradients == Gradients::refuse) {
    refuse_gradient(torch, object);
  }
  return import_torch(torch, object);
}

bool borrow_torch_tensor(nb::handle object, Array& array) {
  const Torch& torch = need_torch();
  array = torch_layout(torch, object);
  return !array.device.is_gpu() && !is_lazy(torch, object, array.dtype);
}

void export_torch_tensors(std::span<const Tensor> tensors, std::span<nb::object> objects) {
  TorchExporter exporter(tensors);
  std::ranges::transform(tensors, objects.begin(), std::ref(exporter), frontend::array_of);
}

void increment_torch_version(nb::handle tensor) {
  need_torch().module.attr("autograd").attr("graph").attr("increment_version")(tensor);
}

void* torch_stream(Device gpu) {
  const DLDevice device = frontend::dlpack_device(gpu);
  void* stream = nullptr;
  if (find_torch()->exchange->current_stream(device.device_type, device.device_id, &stream) != 0) {
    const GilHolder gil;
    throw nb::python_error();
  }
  return stream;
}

void allocate_in_torch(Array& layout) {
  // In the order of DType.
  static constexpr std::array dtype_names = {
      "bool",    "uint8",   "int8",      "int16",      "int32",  "int64",  "float16", "bfloat16",
      "float32", "float64", "complex64", "complex128", "uint16", "uint32", "uint64"};
  const Torch& torch = need_torch();
  const nb::object tensor = torch.module.attr("empty_strided")(
      list_of(layout.sizes), list_of(layout.strides),
      nb::arg("dtype") = torch.module.attr(dtype_names.at(static_cast<std::size_t>(layout.dtype))),
      nb::arg("device") = fmt::format("cuda:{}", layout.device.index()));
  layout.data = torch_layout(torch, tensor).data;
  layout.owner = {layout.data, Owner{tensor.inc_ref().ptr(), Library::torch, true}};
}

}  // namespace frit::python
