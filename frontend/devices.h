#pragma once

// Which device an op runs on.

#include <frit/tensor.h>

#include <optional>

#include "ir/call.h"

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

/// Where a call runs and its results are. CPU tensors of rank 0 mix with any; others raise.
Device device_of(const ir::Call<Tensor>& call);

}  // namespace frit::frontend
