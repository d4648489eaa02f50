#pragma once

#include <memory>

#include "runtime/gpu/driver.h"

// The drivers of NVIDIA and AMD, loaded on first use.
namespace frit::runtime::gpu {

/// 0 if the driver is missing or cannot start.
int vendor_device_count(Device::Kind kind);

/// Raises, saying why, if the driver or the device is missing.
std::unique_ptr<Driver> open_vendor_driver(Device device);

}  // namespace frit::runtime::gpu
