#pragma once

#include <frit/scalar.h>

namespace frit::frontend {

/// Ties a trace to the outcome, for code that raises where C's math gives NaN or an infinity.
bool is_finite(const Scalar& number);

}  // namespace frit::frontend
