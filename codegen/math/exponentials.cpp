// Exponentials, and the functions that are formulas of one.

#include "codegen/math/functions.h"

namespace frit::codegen::math {
namespace {

using ir::Primitive;
using std::numbers::ln2;
using std::numbers::log2e;

/// The bias that `scale` takes. It gives exactly 0 for an exponent of minus this, with no denormal
/// on the way, so that is where arguments are clamped.
int double_bias(Term x) {
  return 2 * format_of(x).exponent_bias;
}

/// value * 2^n, in two halves so that the result may be denormal or overflow.
Term scale(Term value, const Nearest& n) {
  const Term half = n.biased >> 1;
  return value * power_of_two(half) * power_of_two(n.biased - half);
}

/// x - n log(2)
Term reduce_by_ln2(Term x, const Nearest& n) {
  return fma(n.value, -format_of(x).ln2_low, fma(n.value, -ln2, x));
}

/// For a function that equals x near 0 and is computed at half size, so that its range is in reach.
Term double_unless_tiny(Term half, Term x) {
  return select(abs(x) < format_of(x).tiny, x, half + half);
}

/// Half of sinh |x| or of cosh |x|, by the sum formulas for n log(2) + r.
Term half_hyperbolic(Term x, Primitive function) {
  const Format& format = format_of(x);
  const Term magnitude = at_most(abs(x), format.cosh_end);
  const Nearest n(magnitude, log2e, format.exponent_bias - 2);
  const Term r = reduce_by_ln2(magnitude, n);
  const Term rising = power_of_two(n.biased);
  const Term negligible = at_most(n.value, 64);
  const Term falling =
      power_of_two(bits_of((format.shift + format.exponent_bias - 2) - negligible));
  const Term own = function == Primitive::sinh ? rising - falling : rising + falling;
  const Term other = function == Primitive::sinh ? rising + falling : rising - falling;
  const Term cosh_less_one = r * r * horner(r * r, series_for(x).cosh);
  return own + fma(other, odd_series(r, series_for(x).sinh), own * cosh_less_one);
}

}  // namespace

Term exp_of_sum(Term x, std::optional<Term> addend) {
  x = clamp(x, -double_bias(x) * ln2, format_of(x).exp_end);
  const Nearest n(x, log2e, double_bias(x));
  const Term r = addend ? reduce_by_ln2(x, n) + *addend : reduce_by_ln2(x, n);
  return scale(fma(horner(r, series_for(x).exp), r, 1), n);
}

Term exp(Term x) {
  return exp_of_sum(x, std::nullopt);
}

Term exp2(Term x) {
  x = clamp(x, -double_bias(x), format_of(x).exponent_bias + 2);
  const Nearest n(x + (format_of(x).shift + double_bias(x)), double_bias(x));
  const Term r = x - n.value;
  return scale(fma(horner(r, series_for(x).exp2), r, 1), n);
}

Term expm1(Term x) {
  const Format& format = format_of(x);
  const Term clamped = clamp(x, -2 * format.tanh_end, format.exp_end);
  const Nearest n(clamped, log2e, format.exponent_bias - 1);
  const Term r = reduce_by_ln2(clamped, n);
  const Term half_power = power_of_two(n.biased);
  const Term reduced = fma(r * r, horner(r, series_for(x).expm1), r);
  return double_unless_tiny(fma(half_power, reduced, half_power - 0.5), x);
}

Term sinh(Term x) {
  return double_unless_tiny(flip_sign(half_hyperbolic(x, Primitive::sinh), x), x);
}

Term cosh(Term x) {
  const Term half = half_hyperbolic(x, Primitive::cosh);
  return half + half;
}

/// The sum formula for n log(2) / 2 + r, where the first tangent is (2^n - 1) / (2^n + 1).
Term tanh(Term x) {
  const Format& format = format_of(x);
  x = clamp(x, -format.tanh_end, format.tanh_end);
  const Nearest n(x, 2 * log2e, format.exponent_bias);
  const Term r = fma(n.value, -ln2 / 2, x);
  const Term reduced = r * fma(r * r, horner(r * r, series_for(x).tanh), 1);
  const Term power = power_of_two(n.biased);
  // Negating 1 - 2^n gives the -0 that lets a zero keep its sign.
  const Term below = -(1 - power);
  const Term above = power + 1;
  return fma(above, reduced, below) / fma(below, reduced, above);
}

/// 1 - 2^(x P(x)), with the power's distance from 1 kept apart so that small results are accurate.
Term erf(Term x) {
  const Term magnitude = at_most(abs(x), format_of(x).erf_end);
  const Term slope = horner(magnitude, series_for(x).erf);
  const Nearest n(magnitude, slope, format_of(x).exponent_bias);
  const Term r = fma(magnitude, slope, -n.value);
  const std::span<const double> ratio = series_for(x).exp2_ratio;
  const Term negated_divisor = -ratio[0] - fma(r * r, horner(r * r, ratio.subspan(1)), -r);
  const Term power = power_of_two(n.biased);
  return flip_sign(fma(power + power, r / negated_divisor, 1 - power), x);
}

}  // namespace frit::codegen::math
