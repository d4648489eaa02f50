#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "frontend/compile/variant.h"
#include "runtime/core/float_state.h"

// Kernels compute values that they then discard: in the idle lanes of a vector, in the other arm of
// a pad, and inside formulas. These may raise floating-point exceptions that the function does not,
// so kernels run with no traps, and their flags are dropped.
namespace frit::frontend {

/// For a caller that has enabled traps. If the kernels raise such an exception and leave a NaN or
/// an infinity, the call is repeated op by op, where it traps if the fault is the function's own.
runtime::Results run_for_trapping_caller(const Variant& variant, const Inputs& inputs,
                                         std::span<const std::int64_t> symbols,
                                         const std::function<runtime::Results()>& run_kernels);

/// Calls `run_kernels`, which runs the variant's machine code, as described above.
template <class Run>
runtime::Results run_without_false_traps(const Variant& variant, const Inputs& inputs,
                                         std::span<const std::int64_t> symbols,
                                         const Run& run_kernels) {
  const auto callers = runtime::FloatState::current();
  if (callers.traps() != 0) {
    return run_for_trapping_caller(variant, inputs, symbols, run_kernels);
  }
  const runtime::FloatScope scope(callers.without_traps(), callers);
  return run_kernels();
}

}  // namespace frit::frontend
