#pragma once

#include <frit/scalar.h>

namespace frit::frontend {

/// Whether a function of `operand` has made a NaN or an infinity, where Python's would raise. It
/// ties a trace to the outcome.
bool is_math_error(const Scalar& result, const Scalar& operand);

}  // namespace frit::frontend
