// Tensors to and from DLPack, without a copy.

#include "frontend/dlpack.h"

#include <frit/tensor.h>

#include <memory>

#include "frontend/access.h"
#include "ir/dtypes.h"
#include "ir/fail.h"
#include "runtime/gpu/allocator.h"

namespace frit {
namespace {

/// kDLBool, which headers older than DLPack 0.8 lack.
constexpr std::uint8_t bool_code = 6;

struct Exported {
  runtime::Array array;
  DLManagedTensor managed{.dl_tensor = {.device = {kDLCPU, 0}}};
};

}  // namespace

DLDataType frontend::dlpack_type(DType dtype) {
  std::uint8_t code = kDLInt;
  if (dtype == DType::boolean) {
    code = bool_code;
  } else if (dtype == DType::u8) {
    code = kDLUInt;
  } else if (ir::is_floating(dtype)) {
    code = dtype == DType::bf16 ? kDLBfloat : kDLFloat;
  } else if (ir::is_complex(dtype)) {
    code = kDLComplex;
  }
  return {code, static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

DType frontend::dtype_from_dlpack(const DLDataType& type) {
  for (int number = 0; number <= static_cast<int>(DType::c128); ++number) {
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
  if (managed == nullptr) {
    fail(Error::Kind::argument, "from_dlpack: got a null pointer");
  }
  const std::shared_ptr<DLManagedTensor> owner(managed, [](DLManagedTensor* self) {
    if (self->deleter != nullptr) {
      self->deleter(self);
    }
  });
  const DLTensor& given = managed->dl_tensor;
  if (given.ndim < 0 || given.ndim > ir::max_rank || (given.ndim > 0 && given.shape == nullptr)) {
    fail(Error::Kind::shape, "from_dlpack: needs a shape of 0 to {} axes, got {}", ir::max_rank,
         given.ndim);
  }
  WrapOptions options{.deleter = [owner] {}, .device = frontend::device_from_dlpack(given.device)};
  if (given.strides != nullptr) {
    options.strides.assign(given.strides, given.strides + given.ndim);
  }
  void* data = given.data == nullptr ? nullptr : static_cast<char*>(given.data) + given.byte_offset;
  return wrap(data, frontend::dtype_from_dlpack(given.dtype),
              Sizes(given.shape, given.shape + given.ndim), std::move(options));
}

DLManagedTensor* Tensor::to_dlpack() const {
  void* const first = data();
  auto exported = std::make_unique<Exported>(Exported{frontend::array_of(*this)});
  runtime::Array& array = exported->array;
  if (array.read_only) {
    fail(Error::Kind::argument, "to_dlpack: DLManagedTensor cannot mark {} read-only; clone it",
         to_string(array.type()));
  }
  runtime::gpu::Allocator::note_export(array);
  exported->managed.dl_tensor = {.data = first,
                                 .device = frontend::dlpack_device(array.device),
                                 .ndim = static_cast<int>(array.rank()),
                                 .dtype = frontend::dlpack_type(array.dtype),
                                 .shape = array.sizes.data(),
                                 .strides = array.strides.data(),
                                 .byte_offset = 0};
  exported->managed.manager_ctx = exported.get();
  exported->managed.deleter = [](DLManagedTensor* self) {
    delete static_cast<Exported*>(self->manager_ctx);
  };
  return &exported.release()->managed;
}

}  // namespace frit
