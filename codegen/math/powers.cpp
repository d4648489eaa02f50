// Functions whose exponent needs more precision than their result has.

#include <array>
#include <bit>
#include <cmath>

#include "codegen/math/functions.h"

namespace frit::codegen::math {
namespace {

using std::numbers::ln2;
using std::numbers::log2e;

/// factor * 2^exponent, rounded from f64 to f32.
Term wide_scale(Operand factor, Term exponent) {
  constexpr double shift = 0x1.8p52 + 1023;
  exponent = clamp(exponent, -300, 300);
  const Term shifted = exponent + shift;
  const Term power = from_bits(bits_of(shifted) << 52);
  const Term reduced = horner(exponent - (shifted - shift), polynomials::f32::wide_exp2);
  return cast(reduced * power * factor, DType::f32);
}

Term positive_power_of_f32(Term base, Term y) {
  const auto [mantissa, exponent] = split(base);
  const Term wide_mantissa = cast(mantissa, DType::f64);
  const Term ratio = (wide_mantissa - 1) / (wide_mantissa + 1);
  const Term logarithm = fma(ratio, horner(ratio * ratio, polynomials::f32::wide_log2),
                             cast(with_log_limits(exponent, base), DType::f64));
  return wide_scale(1, logarithm * cast(y, DType::f64));
}

/// A rounded result, and what the rounding took off it.
struct Pair {
  Term high;
  Term low;
};

Pair exact_product(Term a, Operand b) {
  return {a * b, fma(a, b, -(a * b))};
}

/// `larger` is 0, or at least as large as `smaller`.
Pair exact_sum(Term larger, Term smaller) {
  return {larger + smaller, (larger - (larger + smaller)) + smaller};
}

/// To 62 bits, by 2 atanh(s) = 2s + 2s^3/3 + ..., whose first two terms are kept as pairs.
Pair precise_log(Term x) {
  constexpr double two_thirds_low = 0x1p-53 / 3;
  constexpr std::array series{2.0 / 5,  2.0 / 7,  2.0 / 9,  2.0 / 11, 2.0 / 13, 2.0 / 15,
                              2.0 / 17, 2.0 / 19, 2.0 / 21, 2.0 / 23, 2.0 / 25};
  const auto [mantissa, exponent] = split(x);
  const Term divisor = mantissa + 1;
  const Term reciprocal = 1 / divisor;
  const Term s = (mantissa - 1) * reciprocal;
  const Term s_low = fma(s, (divisor - 1) - mantissa, fma(-s, divisor, mantissa - 1)) * reciprocal;
  const Pair square = exact_product(s, s);
  const Pair cube = exact_product(s, square.high);
  const Pair second = exact_product(cube.high, 2.0 / 3);
  const Pair whole = exact_product(exponent, ln2);
  const Pair reduced = exact_sum(s + s, second.high);
  const Pair sum = exact_sum(whole.high, reduced.high);

  Term low = fma(exponent, format_of(x).ln2_low, whole.low) + (reduced.low + sum.low);
  low = fma(s_low + s_low, square.high + 1, low);
  low = fma(fma(s, square.low, cube.low), 2.0 / 3, low + second.low);
  low = fma(cube.high, fma(square.high, horner(square.high, series), two_thirds_low), low);
  return exact_sum(sum.high, low);
}

Term positive_power_of_f64(Term base, Term y) {
  const Pair logarithm = precise_log(base);
  const Pair exponent = exact_product(with_log_limits(logarithm.high, base), y);
  const Term low = fma(y, logarithm.low, exponent.low);
  return exp_of_sum(exponent.high, select(abs(exponent.high) < 1000, low, 0));
}

Term erfc_of_positive_f32(Term x) {
  const Term a = cast(at_most(x, 15), DType::f64);
  const Term t = 1 / (a + 2.5);
  return wide_scale(t * horner(t, polynomials::f32::wide_erfc), a * a * -log2e);
}

/// One division serves both fractions, and the second is then corrected by its remainder.
Term erfc_of_positive_f64(Term x) {
  const Term a = at_most(x, 27.5);
  const Term divisor = fma(a, 2, 1);
  const Term common = 1 / ((a + 4) * divisor);
  const Term u = (a * divisor) * common;
  const Term excess = u * horner(fma(u, 2, -1), polynomials::f64::erfc);
  const Term reciprocal = (a + 4) * common;
  const Term rough = fma(excess, reciprocal, reciprocal);
  const Term remainder = (fma(rough, a * -2, 1) - rough) + excess;
  const Pair square = exact_product(a, -a);
  return exp_of_sum(square.high, square.low) * fma(remainder, reciprocal, rough);
}

}  // namespace

Term pow(Term x, Term y) {
  const Term base = abs(x);
  const Term general =
      x.dtype() == DType::f32 ? positive_power_of_f32(base, y) : positive_power_of_f64(base, y);
  const Term magnitude = select((y == 0) | (base == 1), x.constant(1), general);

  const Term is_whole = trunc(y) == y;
  const Term is_odd = is_whole & (trunc(y * 0.5) != y * 0.5);
  const Term is_undefined = (x < 0) & (base < infinity) & (trunc(y) != y);
  return select(is_undefined, x.constant(not_a_number),
                select(is_odd, flip_sign(magnitude, x), magnitude));
}

/// By squaring, in f64 unless there are so few roundings that they stay within the bound.
std::optional<Term> whole_power(Term x, double exponent) {
  constexpr double largest = 32;
  const bool is_short = exponent > 0 && exponent <= 4;
  if (exponent != std::trunc(exponent) || exponent == 0 || std::abs(exponent) > largest ||
      (x.dtype() == DType::f64 && !is_short)) {
    return std::nullopt;
  }
  const Term base = is_short ? x : cast(x, DType::f64);
  const auto bits = static_cast<unsigned>(std::abs(exponent));
  Term power = base;
  for (unsigned bit = std::bit_floor(bits) / 2; bit > 0; bit /= 2) {
    power = (bits & bit) != 0 ? power * power * base : power * power;
  }
  return cast(exponent < 0 ? 1 / power : power, x.dtype());
}

Term erfc(Term x) {
  const Term tail =
      x.dtype() == DType::f32 ? erfc_of_positive_f32(abs(x)) : erfc_of_positive_f64(abs(x));
  return select(x < 0, 2 - tail, tail);
}

}  // namespace frit::codegen::math
