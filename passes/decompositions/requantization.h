#pragma once

#include <optional>

#include "passes/decompositions/value.h"

// Quantised models wrap even a reshape in a dequantize and a quantize, which undo each other.
namespace frit::passes {

/// The number that every element is, if the value is only views and casts of a constant.
std::optional<double> constant_behind(const Value& x);

/// The bytes, if `x` is `(bytes - zero) * scale` in f32 with views anywhere, and the scale is a
/// constant for which dividing by it and rounding gives `bytes - zero` back.
std::optional<Value> bytes_behind(const Value& x, const Value& scale, double zero);

}  // namespace frit::passes
