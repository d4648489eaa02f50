#pragma once

#include <optional>

#include "codegen/math/approximation.h"

// A formula in exact primitives for each transcendental function, on f32 or f64.
namespace frit::codegen::math {

// exponentials.cpp

Term exp(Term x);
Term exp2(Term x);
Term expm1(Term x);
Term sinh(Term x);
Term cosh(Term x);
Term tanh(Term x);
Term erf(Term x);
/// e^(x + addend), for a small addend.
Term exp_of_sum(Term x, std::optional<Term> addend);

// logarithms.cpp

Term log(Term x);
Term log2(Term x);
Term log10(Term x);
Term log1p(Term x);
Term asinh(Term x);
Term acosh(Term x);
Term atanh(Term x);

/// x = mantissa * 2^exponent, with the mantissa between sqrt(1/2) and sqrt(2).
struct Normalized {
  Term mantissa;
  Term exponent;
};

Normalized split(Term x);
/// The logarithm of `x`, given a value that is right where `x` is positive and finite.
Term with_log_limits(Term logarithm, Term x);

// powers.cpp

Term pow(Term x, Term y);
/// A constant power by squaring, or nothing unless the exponent is a small integer.
std::optional<Term> whole_power(Term x, double exponent);
Term erfc(Term x);

// circular.cpp

Term sin(Term x);
Term cos(Term x);
Term tan(Term x);
Term asin(Term x);
Term acos(Term x);
Term atan(Term x);
Term atan2(Term y, Term x);
Term hypot(Term x, Term y);
/// A sine or a cosine with the least latency, or nothing for another function.
std::optional<Term> prompt_circular(ir::Primitive function, Term x);

}  // namespace frit::codegen::math
