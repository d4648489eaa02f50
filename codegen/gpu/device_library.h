#pragma once

#include <string>

#include "codegen/gpu/compiler.h"

namespace frit::codegen::gpu {

/// The types and functions that kernels use, to go inside a namespace. It is all that differs
/// between the dialects.
std::string device_library(const Architecture& architecture);

}  // namespace frit::codegen::gpu
