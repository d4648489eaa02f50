#pragma once

#include <span>

#include "ir/ops/call.h"
#include "runtime/core/array.h"

namespace frit::runtime {

/// Runs prim.fft, in O(n log n) time for any length. The results may have any layout, and overlap
/// no operand. They do not depend on the thread count.
void run_fft(const ir::Call<Array>& call, std::span<const Array> results, int threads);

}  // namespace frit::runtime
