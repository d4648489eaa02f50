#pragma once

#include <functional>

#include "ir/ops/primitive.h"
#include "passes/decompositions/value.h"

// Complex functions in real arithmetic. Errors are small beside the magnitude of the result, and
// zeros, infinities and NaN follow annex G of the C standard, except in products and quotients.
namespace frit::passes {

/// Both parts have one shape, and are f32 or f64.
struct Complex {
  Value re;
  Value im;
};

/// `w` matters only to a binary primitive. The magnitude comes with an imaginary part of 0.
Complex apply_complex(ir::Primitive primitive, const Complex& z, const Complex& w);

Complex complex_matmul(const Complex& left, const Complex& right);

/// A reduction or a scan, along axes that the caller has chosen.
using Accumulate = std::function<Value(const Value& terms, ir::Reduction reduction)>;
Complex product_along(const Complex& factors, const Accumulate& accumulate);

}  // namespace frit::passes
