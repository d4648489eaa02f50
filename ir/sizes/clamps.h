#pragma once

// A *clamp* is a `min` or `max` atom. Slices make them, so that one variant serves the sizes on
// both sides of a bound.

#include <functional>

#include "ir/sizes/sym_int.h"

namespace frit::ir {

bool is_clamp(const SymInt& value);

/// Replaces each clamp, from the inside out.
SymInt replace_clamps(const SymInt& value, const std::function<SymInt(const SymInt&)>& replace);

/// Guards that each clamp picks the operand that it picks in the example, and gives the value
/// without them. From then on, `canonical` removes those clamps from other sizes too.
SymInt guard_clamps(const SymInt& value);

}  // namespace frit::ir
