#pragma once

// The default dispatch mode. It runs a GPU's op by compiling a function of that one op, which it
// keeps for later calls.

#include "runtime/core/array.h"

namespace frit::frontend {

/// A contiguous copy of a GPU's array.
runtime::Array packed(const runtime::Array& array);

}  // namespace frit::frontend
