#pragma once

#include <filesystem>

#include "runtime/core/array.h"
#include "runtime/io/file.h"

namespace frit::runtime {

/// Versions 1 to 3, in either byte order. A file in Fortran order gives column-major strides.
Array read_npy(const std::filesystem::path& path);
/// The same. It reads each byte once, in order.
Array read_npy(const Input& file);

/// Version 1, in C order. NumPy has no bf16, so that raises.
void write_npy(const std::filesystem::path& path, const Array& array);

}  // namespace frit::runtime
