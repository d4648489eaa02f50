#pragma once

#include <frit/scalar.h>

namespace frit::frontend {

/// In f64. Like the operators, it stays symbolic.
Scalar float_power(const Scalar& base, const Scalar& exponent);

}  // namespace frit::frontend
