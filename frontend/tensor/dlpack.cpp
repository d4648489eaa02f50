// Tensors to and from DLPack, without a copy.

#include "frontend/tensor/dlpack.h"

#include <frit/tensor.h>

#include <memory>

#include "frontend/dispatch/access.h"
#include "frontend/dispatch/exposure.h"
#include "ir/base/dtypes.h"
#include "ir/base/fail.h"
#include "runtime/gpu/allocator.h"

namespace frit {
namespace {

/// kDLBool, which headers older than DLPack 0.8 lack.
constexpr std::uint8_t bool_code = 6;

template <class Managed>
std::shared_ptr<Managed> take_over(Managed* managed) {
  if (managed == nullptr) {
    fail(Error::Kind::argument, "from_dlpack: got a null pointer");
  }
  return {managed, [](Managed* self) {
            if (self->deleter != nullptr) {
              self->deleter(self);
            }
          }};
}

Tensor imported(const DLTensor& given, WrapOptions options) {
  if (given.ndim < 0 || given.ndim > ir::max_rank || (given.ndim > 0 && given.shape == nullptr)) {
    fail(Error::Kind::shape, "from_dlpack: needs a shape of 0 to {} axes, got {}", ir::max_rank,
         given.ndim);
  }
  options.device = frontend::device_from_dlpack(given.device);
  if (given.strides != nullptr) {
    options.strides.assign(given.strides, given.strides + given.ndim);
  }
  void* data = given.data == nullptr ? nullptr : static_cast<char*>(given.data) + given.byte_offset;
  return Tensor::wrap(data, frontend::dtype_from_dlpack(given.dtype),
                      Sizes(given.shape, given.shape + given.ndim), std::move(options));
}

template <class Managed>
Managed* exported(const runtime::Array& shared) {
  struct Context {
    runtime::Array array;
    Managed managed{.dl_tensor = {.device = {kDLCPU, 0}}};
  };
  auto context = std::make_unique<Context>(Context{shared});
  runtime::Array& array = context->array;
  runtime::gpu::Allocator::note_export(array);
  frontend::expose(array,
                   array.read_only ? frontend::Exposure::readable : frontend::Exposure::writable);
  context->managed.dl_tensor = {.data = array.data,
                                .device = frontend::dlpack_device(array.device),
                                .ndim = static_cast<int>(array.rank()),
                                .dtype = frontend::dlpack_type(array.dtype),
                                .shape = array.sizes.data(),
                                .strides = array.strides.data(),
                                .byte_offset = 0};
  context->managed.manager_ctx = context.get();
  context->managed.deleter = [](Managed* self) { delete static_cast<Context*>(self->manager_ctx); };
  return &context.release()->managed;
}

}  // namespace

DLDataType frontend::dlpack_type(DType dtype) {
  std::uint8_t code = kDLInt;
  if (dtype == DType::boolean) {
    code = bool_code;
  } else if (!ir::is_signed(dtype)) {
    code = kDLUInt;
  } else if (ir::is_floating(dtype)) {
    code = dtype == DType::bf16 ? kDLBfloat : kDLFloat;
  } else if (ir::is_complex(dtype)) {
    code = kDLComplex;
  }
  return {code, static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

DType frontend::dtype_from_dlpack(const DLDataType& type) {
  for (std::size_t number = 0; number < ir::dtype_count; ++number) {
    const DLDataType known = dlpack_type(static_cast<DType>(number));
    if (known.code == type.code && known.bits == type.bits && known.lanes == type.lanes) {
      return static_cast<DType>(number);
    }
  }
  fail(Error::Kind::dtype, "no dtype has DLPack code {}, {} bits and {} lanes", type.code,
       type.bits, type.lanes);
}

DLDevice frontend::dlpack_device(Device device) {
  const DLDeviceType gpu = device.kind() == Device::Kind::cuda ? kDLCUDA : kDLROCM;
  return {device.is_gpu() ? gpu : kDLCPU, device.index()};
}

Device frontend::device_from_dlpack(const DLDevice& device) {
  switch (device.device_type) {
    case kDLCPU:
    case kDLCUDAHost:
    case kDLROCMHost:
      return {};
    case kDLCUDA:
      return {Device::Kind::cuda, device.device_id};
    case kDLROCM:
      return {Device::Kind::hip, device.device_id};
    default:
      fail(Error::Kind::unsupported,
           "only CPU, CUDA and ROCm memory is taken, got DLPack device type {}",
           static_cast<int>(device.device_type));
  }
}

Tensor Tensor::from_dlpack(DLManagedTensor* managed) {
  const std::shared_ptr<DLManagedTensor> owner = take_over(managed);
  return imported(managed->dl_tensor, {.deleter = [owner] {}});
}

Tensor Tensor::from_dlpack_versioned(DLManagedTensorVersioned* managed) {
  const std::shared_ptr<DLManagedTensorVersioned> owner = take_over(managed);
  // Another major version may lay out everything after the deleter differently.
  if (managed->version.major != frontend::dlpack_version.major) {
    fail(Error::Kind::unsupported, "from_dlpack: frit reads DLPack {}, got version {}.{}",
         frontend::dlpack_version.major, managed->version.major, managed->version.minor);
  }
  const bool read_only = (managed->flags & frontend::dlpack_read_only) != 0;
  return imported(managed->dl_tensor, {.deleter = [owner] {}, .read_only = read_only});
}

DLManagedTensor* Tensor::to_dlpack() const {
  if (const runtime::Array& array = frontend::readable_array(*this); array.read_only) {
    fail(Error::Kind::argument, "to_dlpack: DLManagedTensor cannot mark {} read-only; clone it",
         to_string(array.type()));
  }
  return exported<DLManagedTensor>(frontend::readable_array(*this));
}

DLManagedTensorVersioned* Tensor::to_dlpack_versioned() const {
  const runtime::Array& array = frontend::readable_array(*this);
  auto* const managed = exported<DLManagedTensorVersioned>(array);
  managed->version = frontend::dlpack_version;
  managed->flags = array.read_only ? frontend::dlpack_read_only : 0;
  return managed;
}

}  // namespace frit
