#pragma once

#include <dlpack/dlpack.h>
#include <frit/device.h>
#include <frit/dtype.h>

namespace frit::frontend {

DLDataType dlpack_type(DType dtype);
/// Raises if frit has no such dtype.
DType dtype_from_dlpack(const DLDataType& type);

DLDevice dlpack_device(Device device);
/// Raises if frit has no such device.
Device device_from_dlpack(const DLDevice& device);

}  // namespace frit::frontend
