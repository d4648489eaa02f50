#pragma once

#include <dlpack/dlpack.h>
#include <frit/device.h>
#include <frit/dtype.h>

#include <cstdint>

#ifndef DLPACK_MAJOR_VERSION
// DLPack 1's structures, which the older headers of some distributions lack.
struct DLPackVersion {
  std::uint32_t major;
  std::uint32_t minor;
};

struct DLManagedTensorVersioned {
  DLPackVersion version;
  void* manager_ctx;
  void (*deleter)(DLManagedTensorVersioned* self);
  std::uint64_t flags;
  DLTensor dl_tensor;
};
#endif

namespace frit::frontend {

inline constexpr DLPackVersion dlpack_version{1, 0};

// The bits of DLManagedTensorVersioned::flags.
inline constexpr std::uint64_t dlpack_read_only = 1;
inline constexpr std::uint64_t dlpack_is_copied = 2;

DLDataType dlpack_type(DType dtype);
/// Raises if frit has no such dtype.
DType dtype_from_dlpack(const DLDataType& type);

DLDevice dlpack_device(Device device);
/// Raises if frit has no such device.
Device device_from_dlpack(const DLDevice& device);

}  // namespace frit::frontend
