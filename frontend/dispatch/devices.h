#pragma once

// Which device an op runs on, and how values get from one to another.

#include <frit/detail/leaves.h>
#include <frit/tensor.h>

#include <optional>

#include "ir/ops/call.h"
#include "runtime/core/array.h"

namespace frit::frontend {

/// While it lives, the tensors that this thread makes from sizes and numbers are on this device.
class DefaultDevice {
 public:
  /// With none, the default stays as it is.
  explicit DefaultDevice(std::optional<Device> device);
  ~DefaultDevice();
  DefaultDevice(const DefaultDevice&) = delete;
  DefaultDevice& operator=(const DefaultDevice&) = delete;

  static Device current();

 private:
  Device outer_;
};

/// Where a call runs and its results are. As in PyTorch, the CPU's tensors mix with a GPU's only if
/// they have rank 0, are indices or are copied by `copy_`.
Device device_of(const ir::Call<Tensor>& call);
/// The device of the first argument that is on a GPU, or else the CPU.
Device device_of(const detail::Leaves& arguments);

/// The array itself if it is on the device, and otherwise a copy with no gaps.
runtime::Array moved_to(Device device, const runtime::Array& array);

}  // namespace frit::frontend
