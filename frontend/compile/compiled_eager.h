#pragma once

// The default dispatch mode. It runs each op on a GPU, and each large one on the CPU, by compiling
// a function of that one op, which it keeps for later calls.

#include <vector>

#include "ir/ops/call.h"
#include "runtime/core/array.h"

namespace frit::frontend {

/// A contiguous copy of an array.
runtime::Array packed(const runtime::Array& array);

/// Serves as `runtime::gpu::Fallback`.
std::vector<runtime::Array> run_primitive_on_gpu(const ir::Call<runtime::Array>& call);

}  // namespace frit::frontend
