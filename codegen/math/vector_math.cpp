#include "codegen/math/vector_math.h"

#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "codegen/math/polynomials.h"
#include "codegen/math/term.h"

namespace frit::codegen {
namespace {

using ir::Primitive;
using std::numbers::ln2;
using std::numbers::log2e;
using std::numbers::pi;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// What the formulas need to know of f32 or f64.
struct Format {
  int fraction_bits;
  int exponent_bias;
  /// Adding this rounds a smaller number to an integer, which it leaves in the low bits of the sum.
  double shift;
  /// What rounding to this format takes off log(2) and log10(2), and off pi, twice over.
  double ln2_low;
  double log10_of_2_low;
  double pi_low;
  double pi_lower;
  /// Just past where exp and cosh overflow, and where expm1 and tanh, and erf, reach their limits.
  double exp_end;
  double cosh_end;
  double tanh_end;
  double erf_end;
  /// Below this, expm1 and sinh round to their argument.
  double tiny;
  /// Past this, three parts of pi have too few digits.
  double huge_angle;
  const polynomials::Set& series;
};

constexpr double f32_low_part(double value) {
  return value - static_cast<float>(value);
}

constexpr double log10_of_2 = ln2 * std::numbers::log10e;
constexpr double pi_beyond_f64 = 1.2246467991473532e-16;

constexpr Format f32_format{.fraction_bits = 23,
                            .exponent_bias = 127,
                            .shift = 0x1.8p23,
                            .ln2_low = f32_low_part(ln2),
                            .log10_of_2_low = f32_low_part(log10_of_2),
                            .pi_low = f32_low_part(pi),
                            .pi_lower = f32_low_part(f32_low_part(pi)) + pi_beyond_f64,
                            .exp_end = 89,
                            .cosh_end = 89.5,
                            .tanh_end = 10,
                            .erf_end = 4,
                            .tiny = 0x1p-25,
                            .huge_angle = 0x1p15,
                            .series = polynomials::f32::all};

constexpr Format f64_format{.fraction_bits = 52,
                            .exponent_bias = 1023,
                            .shift = 0x1.8p52,
                            .ln2_low = 2.3190468138462996e-17,
                            .log10_of_2_low = -2.8037281277851704e-18,
                            .pi_low = pi_beyond_f64,
                            .pi_lower = -2.9947698097183397e-33,
                            .exp_end = 710,
                            .cosh_end = 710.6,
                            .tanh_end = 20,
                            .erf_end = 6,
                            .tiny = 0x1p-54,
                            .huge_angle = 0x1p30,
                            .series = polynomials::f64::all};

/// Of a float, or of the integer that holds its bits.
const Format& format_of(Term x) {
  return size_of(x.dtype()) == 4 ? f32_format : f64_format;
}

const polynomials::Set& series_for(Term x) {
  return format_of(x).series;
}

/// Takes every `step`th coefficient.
Term horner_chain(Term x, std::span<const double> coefficients, std::size_t step) {
  std::size_t power = (coefficients.size() - 1) / step * step;
  Term sum = x.constant(coefficients[power]);
  while (power > 0) {
    power -= step;
    sum = fma(sum, x, coefficients[power]);
  }
  return sum;
}

/// The even and the odd powers of a long polynomial are summed apart, which halves its latency.
Term horner(Term x, std::span<const double> coefficients) {
  constexpr std::size_t longest_chain = 10;
  if (coefficients.size() <= longest_chain) {
    return horner_chain(x, coefficients, 1);
  }
  const Term odd = horner_chain(x * x, coefficients.subspan(1), 2);
  const Term even = horner_chain(x * x, coefficients.subspan(2), 2);
  return fma(fma(even, x, odd), x, coefficients[0]);
}

/// x + x^3 P(x^2)
Term odd_series(Term x, std::span<const double> coefficients) {
  const Term square = x * x;
  return fma(x * square, horner(square, coefficients), x);
}

/// Negates `value` where the sign bit of `source` is set.
Term flip_sign(Term value, Term source) {
  return from_bits(bits_of(value) ^ (bits_of(source) & bits_of(source.constant(-0.0))));
}

/// The integer nearest to a product, which is also in the low bits of `biased`, plus a bias of our
/// choosing.
struct Nearest {
  Nearest(Term x, Operand factor, int bias)
      : Nearest(fma(x, factor, format_of(x).shift + bias), bias) {}
  Nearest(Term shifted, int bias)
      : value(shifted - (format_of(shifted).shift + bias)), biased(bits_of(shifted)) {}

  Term value;
  Term biased;
};

Term power_of_two(Term biased_exponent) {
  return from_bits(biased_exponent << format_of(biased_exponent).fraction_bits);
}

// Exponentials.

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

/// e^(x + addend), for a small addend.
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

/// For a function that equals x near 0 and is computed at half size, so that its range is in reach.
Term double_unless_tiny(Term half, Term x) {
  return select(abs(x) < format_of(x).tiny, x, half + half);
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

// Logarithms.

/// x = mantissa * 2^exponent, with the mantissa between sqrt(1/2) and sqrt(2).
struct Normalized {
  Term mantissa;
  Term exponent;
};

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

/// The logarithm of `x`, given a value that is right where `x` is positive and finite.
Term with_log_limits(Term logarithm, Term x) {
  const Term unless_negative = select(x < infinity, logarithm, x);
  return select(x == 0, x.constant(-infinity),
                select(x < 0, x.constant(not_a_number), unless_negative));
}

/// log(mantissa) + addend, for a small addend.
Term log_of_mantissa(Term mantissa, std::optional<Term> addend = std::nullopt) {
  const Term f = mantissa - 1;
  const Term series = horner(f, series_for(f).log1p);
  return addend ? f + fma(f * f, series, *addend) : fma(f * f, series, f);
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

/// Wrong only in the sign of zero.
Term unsigned_log1p(Term x) {
  const Term sum = x + 1;
  const Term lost = x - (sum - 1);
  const auto [mantissa, exponent] = split_normal(sum);
  return with_log_limits(fma(exponent, ln2, log_of_mantissa(mantissa, lost / sum)), sum);
}

Term log1p(Term x) {
  return copysign(unsigned_log1p(x), x);
}

/// log(1 + excess), which is log(2 x) where x is so large that finding the excess may overflow.
Term inverse_hyperbolic(Term x, Term excess) {
  const Term is_large = (x.dtype() == DType::f32 ? 0x1p30 : 0x1p60) < x;
  return unsigned_log1p(select(is_large, x, excess)) + select(is_large, x.constant(ln2), 0);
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

// Functions whose exponent needs more precision than their result has.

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

  Term low = fma(exponent, f64_format.ln2_low, whole.low) + (reduced.low + sum.low);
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

Term erfc(Term x) {
  const Term tail =
      x.dtype() == DType::f32 ? erfc_of_positive_f32(abs(x)) : erfc_of_positive_f64(abs(x));
  return select(x < 0, 2 - tail, tail);
}

// Circular functions.

/// x - turns * pi, with pi in three parts.
Term reduce_by_pi(Term x, Term turns) {
  x = fma(turns, -pi, x);
  x = fma(turns, -format_of(x).pi_low, x);
  return fma(turns, -format_of(x).pi_lower, x);
}

/// Leaves the arguments that `reduce_by_pi` has too few digits for to the C library.
Term unless_huge(Primitive function, Term x, Term fast) {
  const Term is_huge = format_of(x).huge_angle < abs(x);
  return Term(ir::rarely(is_huge.expr(), ir::apply(function, {x.expr()}), fast.expr()));
}

/// (-1)^n sin(r)
Term alternating_sine(Term r, const Nearest& n) {
  const Term sine = clamp(odd_series(r, series_for(r).sin), -1, 1);
  return from_bits(bits_of(sine) ^
                   (n.biased << ((8.0 * static_cast<double>(size_of(r.dtype()))) - 1)));
}

Term sin(Term x) {
  const Nearest n(abs(x), 1 / pi, 0);
  const Term fast = flip_sign(alternating_sine(reduce_by_pi(abs(x), n.value), n), x);
  return unless_huge(Primitive::sin, x, fast);
}

Term cos(Term x) {
  const Nearest n(fma(abs(x), 1 / pi, 0.5) + format_of(x).shift, 0);
  return unless_huge(Primitive::cos, x, alternating_sine(reduce_by_pi(abs(x), n.value - 0.5), n));
}

/// Estrin's scheme, whose latency grows with the logarithm of the degree.
Term estrin(Term x, std::span<const double> coefficients) {
  if (coefficients.size() == 1) {
    return x.constant(coefficients.front());
  }
  const std::size_t half = std::bit_floor(coefficients.size() - 1);
  Term power = x;
  for (std::size_t degree = 1; degree < half; degree *= 2) {
    power = power * power;
  }
  return fma(estrin(x, coefficients.subspan(half)), power, estrin(x, coefficients.first(half)));
}

/// For up to a quarter turn. The cube of -0 is made +0, so that the sum keeps the sign.
Term prompt_sine(Term r) {
  const Term square = r * r;
  return fma(fma(r, square, 0), estrin(square, series_for(r).sin), r);
}

/// A predicted branch spares small angles their reduction, which is half of the latency. The C
/// library takes the others, so that the constants of a reduction do not crowd the registers.
std::optional<Term> prompt_circular(Primitive function, Term x) {
  const auto unless_beyond = [&](double limit, Term small) {
    return Term(ir::rarely((limit < abs(x)).expr(), ir::apply(function, {x.expr()}), small.expr()));
  };
  if (function == Primitive::sin) {
    // Up to here, the sine is too far below 1 for rounding to carry it past.
    return unless_beyond(1.5, prompt_sine(x));
  }
  if (function == Primitive::cos) {
    const Format& format = format_of(x);
    const Term complement = ((pi / 2 - abs(x)) + format.pi_low / 2) + format.pi_lower / 2;
    return unless_beyond(3, at_most(prompt_sine(complement), 1));
  }
  return std::nullopt;
}

Term tan(Term x) {
  const Nearest n(abs(x), 2 / pi, 0);
  const Term reduced = odd_series(reduce_by_pi(abs(x), n.value * 0.5), series_for(x).tan);
  const Term fast = flip_sign(select((n.biased & 1) == 0, reduced, -1 / reduced), x);
  return unless_huge(Primitive::tan, x, fast);
}

/// asin |x| up to a half, and acos |x| / 2 past it.
Term reduced_arcsine(Term x) {
  const Term is_large = 0.5 < abs(x);
  const Term square = select(is_large, fma(abs(x), -0.5, 0.5), x * x);
  const Term root = select(is_large, sqrt(square), abs(x));
  return fma(root * square, horner(square, series_for(x).asin), root);
}

Term asin(Term x) {
  const Term angle = reduced_arcsine(x);
  return flip_sign(select(0.5 < abs(x), fma(angle, -2, pi / 2), angle), x);
}

Term acos(Term x) {
  const Term angle = flip_sign(reduced_arcsine(x), x);
  const Term near_end = fma(angle, 2, select(x < 0, x.constant(pi), 0));
  return select(0.5 < abs(x), near_end, pi / 2 - angle);
}

/// The angle in the first quadrant whose tangent is `ratio`, or its reciprocal where `is_steep`.
Term first_quadrant_angle(Term ratio, Term is_steep) {
  const Term angle = odd_series(ratio, series_for(ratio).atan);
  return select(is_steep, pi / 2 - angle, angle);
}

Term atan(Term x) {
  const Term is_steep = 1 < abs(x);
  return flip_sign(first_quadrant_angle(select(is_steep, 1 / abs(x), abs(x)), is_steep), x);
}

Term atan2(Term y, Term x) {
  const Term rise = abs(y);
  const Term run = abs(x);
  const Term is_steep = run < rise;
  const Term quotient = select(is_steep, run, rise) / select(is_steep, rise, run);
  // Two zeros lie on the axis, and two infinities on the diagonal.
  const Term ratio = select(rise == run, select(run == 0, run, 1), quotient);
  const Term angle = first_quadrant_angle(ratio, is_steep);
  return flip_sign(select(bits_of(x) < 0, pi - angle, angle), y);
}

/// Where the squares would overflow or lose digits, the sides are first scaled by a power of two.
Term hypot(Term x, Term y) {
  const bool is_f32 = x.dtype() == DType::f32;
  const double limit = is_f32 ? 0x1p100 : 0x1p1000;
  const double scale = is_f32 ? 0x1p90 : 0x1p600;
  const Term square = fma(x, x, y * y);
  const Term is_small = square < 1 / limit;
  const Term factor = select(is_small, x.constant(scale), 1 / scale);
  const Term length = sqrt(fma(x * factor, x * factor, (y * factor) * (y * factor))) / factor;
  const Term careful = select((abs(x) == infinity) | (abs(y) == infinity), infinity, length);
  const Term is_extreme = is_small | apply(Primitive::bit_not, square < limit);
  return Term(ir::rarely(is_extreme.expr(), careful.expr(), sqrt(square).expr()));
}

struct Expansion {
  Primitive primitive;
  Term (*expand)(Term);
};

constexpr std::array<Expansion, 21> unary_expansions = {{
    {Primitive::exp, exp},     {Primitive::exp2, exp2},   {Primitive::expm1, expm1},
    {Primitive::log, log},     {Primitive::log2, log2},   {Primitive::log10, log10},
    {Primitive::log1p, log1p}, {Primitive::sin, sin},     {Primitive::cos, cos},
    {Primitive::tan, tan},     {Primitive::asin, asin},   {Primitive::acos, acos},
    {Primitive::atan, atan},   {Primitive::sinh, sinh},   {Primitive::cosh, cosh},
    {Primitive::tanh, tanh},   {Primitive::asinh, asinh}, {Primitive::acosh, acosh},
    {Primitive::atanh, atanh}, {Primitive::erf, erf},     {Primitive::erfc, erfc},
}};

/// An f32 that its own formula leaves to the C library first tries that of f64, which goes further.
Term with_wide_slow_arm(const Expansion& expansion, Term x) {
  const ir::Expr value = expansion.expand(x).expr();
  if (value->kind != ir::ExprNode::Kind::rarely || x.dtype() != DType::f32) {
    return Term(value);
  }
  const Term wide = cast(expansion.expand(cast(x, DType::f64)), DType::f32);
  return Term(ir::rarely(value->operands[0], wide.expr(), value->operands[2]));
}

}  // namespace

// Rounding can only raise the quotient, by at most one. The remainder for either quotient is a
// float, so one fused multiply-add finds it exactly.
ir::Expr expand_fmod(ir::Expr dividend, ir::Expr divisor) {
  const Term x(dividend);
  const Term y(divisor);
  const Term quotient = trunc(abs(x) / abs(y));
  const Term rest = fma(-quotient, abs(y), abs(x));
  const Term result = copysign(select(rest < 0, rest + abs(y), rest), x);

  const bool is_f32 = x.dtype() == DType::f32;
  const Term is_exact = (quotient < (is_f32 ? 0x1p24 : 0x1p53)) & (abs(y) < infinity);
  const ir::Expr slow =
      is_f32 ? ir::cast(expand_fmod(ir::cast(dividend, DType::f64), ir::cast(divisor, DType::f64)),
                        DType::f32)
             : ir::apply(Primitive::rem, {dividend, divisor});
  return ir::rarely(apply(Primitive::bit_not, is_exact).expr(), slow, result.expr());
}

std::optional<ir::Expr> expand_math(Primitive primitive, std::span<const ir::Expr> operands,
                                    Goal goal) {
  if (!ir::is_transcendental(primitive)) {
    return std::nullopt;
  }
  const Term first(operands[0]);
  if (const auto prompt =
          goal == Goal::latency ? prompt_circular(primitive, first) : std::nullopt) {
    return prompt->expr();
  }
  if (primitive == Primitive::pow && operands[1]->kind == ir::ExprNode::Kind::constant) {
    if (const auto power = whole_power(first, ir::real_value(operands[1]))) {
      return power->expr();
    }
  }
  if (primitive == Primitive::pow) {
    return pow(first, Term(operands[1])).expr();
  }
  if (primitive == Primitive::atan2) {
    return atan2(first, Term(operands[1])).expr();
  }
  if (primitive == Primitive::hypot) {
    return hypot(first, Term(operands[1])).expr();
  }
  for (const Expansion& expansion : unary_expansions) {
    if (expansion.primitive == primitive) {
      return (goal == Goal::vectors ? with_wide_slow_arm(expansion, first)
                                    : expansion.expand(first))
          .expr();
    }
  }
  return std::nullopt;
}

}  // namespace frit::codegen
