#pragma once

#include <dlpack/dlpack.h>
#include <frit/dtype.h>

namespace frit::frontend {

DLDataType dlpack_type(DType dtype);
/// Raises if frit has no such dtype.
DType dtype_from_dlpack(const DLDataType& type);

}  // namespace frit::frontend
