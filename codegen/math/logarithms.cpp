// Logarithms, and the inverse hyperbolic functions.

#include <cmath>

#include "codegen/math/functions.h"

namespace frit::codegen::math {
namespace {

using std::numbers::ln2;
using std::numbers::log2e;

Normalized split_normal(Term x) {
  const Format& format = format_of(x);
  const Term lowest = bits_of(x.constant(std::numbers::sqrt2 / 2));
  const Term exponent = (bits_of(x) - lowest) >> format.fraction_bits;
  // Few processors convert vectors of i64.
  const Term real = x.dtype() == DType::f32
                        ? cast(exponent, DType::f32)
                        : from_bits(bits_of(x.constant(format.shift)) + exponent) - format.shift;
  return {from_bits(bits_of(x) - (exponent << format.fraction_bits)), real};
}

/// log(mantissa) + addend, for a small addend.
Term log_of_mantissa(Term mantissa, std::optional<Term> addend = std::nullopt) {
  const Term f = mantissa - 1;
  const Term series = horner(f, series_for(f).log1p);
  return addend ? f + fma(f * f, series, *addend) : fma(f * f, series, f);
}

/// Wrong only in the sign of zero.
Term unsigned_log1p(Term x) {
  const Term sum = x + 1;
  const Term lost = x - (sum - 1);
  const auto [mantissa, exponent] = split_normal(sum);
  return with_log_limits(fma(exponent, ln2, log_of_mantissa(mantissa, lost / sum)), sum);
}

/// log(1 + excess), which is log(2 x) where x is so large that finding the excess may overflow.
Term inverse_hyperbolic(Term x, Term excess) {
  const Term is_large = (x.dtype() == DType::f32 ? 0x1p30 : 0x1p60) < x;
  return unsigned_log1p(select(is_large, x, excess)) + select(is_large, x.constant(ln2), 0);
}

}  // namespace

Normalized split(Term x) {
  // A denormal's bits, read as an integer, are its value times a power of two.
  const Format& format = format_of(x);
  const Term is_denormal = x < std::ldexp(1.0, 1 - format.exponent_bias);
  const Term whole = x.dtype() == DType::f32
                         ? cast(bits_of(x), DType::f32)
                         : from_bits(bits_of(x) | bits_of(x.constant(0x1p52))) - 0x1p52;
  const Normalized parts = split_normal(select(is_denormal, whole, x));
  const Term scaled_by = x.constant(format.exponent_bias + format.fraction_bits - 1);
  return {parts.mantissa, parts.exponent - select(is_denormal, scaled_by, 0)};
}

Term with_log_limits(Term logarithm, Term x) {
  const Term unless_negative = select(x < infinity, logarithm, x);
  return select(x == 0, x.constant(-infinity),
                select(x < 0, x.constant(not_a_number), unless_negative));
}

Term log(Term x) {
  const auto [mantissa, exponent] = split(x);
  return with_log_limits(fma(exponent, ln2, log_of_mantissa(mantissa)), x);
}

Term log2(Term x) {
  const auto [mantissa, exponent] = split(x);
  return with_log_limits(fma(log_of_mantissa(mantissa), log2e, exponent), x);
}

Term log10(Term x) {
  constexpr double log10e = std::numbers::log10e;
  const auto [mantissa, exponent] = split(x);
  const Term reduced = log_of_mantissa(mantissa);
  // The low part makes powers of ten come out whole.
  const Term small = fma(reduced, log10e, exponent * format_of(x).log10_of_2_low);
  return with_log_limits(fma(exponent, log10_of_2, small), x);
}

Term log1p(Term x) {
  return copysign(unsigned_log1p(x), x);
}

Term asinh(Term x) {
  const Term a = abs(x);
  return flip_sign(inverse_hyperbolic(a, fma(a, a / (1 + sqrt(fma(a, a, 1))), a)), x);
}

Term acosh(Term x) {
  const Term excess = (x - 1) + sqrt(fma(x, x, -1));
  return select(x < 1, x.constant(not_a_number), inverse_hyperbolic(x, excess));
}

Term atanh(Term x) {
  const Term a = abs(x);
  return flip_sign(unsigned_log1p((a + a) / (1 - a)) * 0.5, x);
}

}  // namespace frit::codegen::math
