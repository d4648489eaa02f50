#pragma once

// The default dispatch mode. It runs each op on a GPU, and each large one on the CPU, by compiling
// a function of that one op, which it keeps for later calls.

#include "runtime/core/array.h"

namespace frit::frontend {

/// A contiguous copy of an array.
runtime::Array packed(const runtime::Array& array);

}  // namespace frit::frontend
