#include "codegen/vector_math.h"

#include <bit>
#include <limits>
#include <numbers>

#include "codegen/polynomials.h"
#include "codegen/term.h"

namespace frit::codegen {
namespace {

using ir::Primitive;
using std::numbers::ln2;
using std::numbers::log2e;
using std::numbers::pi;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
constexpr int fraction_bits = 23;
constexpr int exponent_bias = 127;

/// What rounding to f32 takes off a constant.
constexpr double low_part(double value) {
  return value - static_cast<float>(value);
}

Term horner(Term x, std::span<const double> coefficients) {
  Term sum = x.constant(coefficients.back());
  for (std::size_t power = coefficients.size() - 1; power-- > 0;) {
    sum = fma(sum, x, coefficients[power]);
  }
  return sum;
}

/// x + x^3 P(x^2)
Term odd_series(Term x, std::span<const double> coefficients) {
  const Term square = x * x;
  return fma(x * square, horner(square, coefficients), x);
}

/// Negates `value` where the sign bit of `source` is set.
Term flip_sign(Term value, Term source) {
  return from_bits(bits_of(value) ^ (bits_of(source) & INT32_MIN));
}

/// The integer nearest to a product. Adding 1.5 * 2^23 rounds it, and leaves it, plus a bias of our
/// choosing, in the low bits of the sum.
struct Nearest {
  Nearest(Term x, Operand factor, int bias) : Nearest(fma(x, factor, shift + bias), bias) {}
  Nearest(Term shifted, int bias) : value(shifted - (shift + bias)), biased(bits_of(shifted)) {}

  static constexpr double shift = 0x1.8p23;
  Term value;
  Term biased;
};

Term power_of_two(Term biased_exponent) {
  return from_bits(biased_exponent << fraction_bits);
}

// Exponentials.

/// The bias that `scale` takes. It gives exactly 0 for an exponent of minus this, with no denormal
/// on the way, so that is where arguments are clamped.
constexpr int double_bias = 2 * exponent_bias;

/// value * 2^n, in two halves so that the result may be denormal or overflow.
Term scale(Term value, const Nearest& n) {
  const Term half = n.biased >> 1;
  return value * power_of_two(half) * power_of_two(n.biased - half);
}

/// x - n log(2)
Term reduce_by_ln2(Term x, const Nearest& n) {
  return fma(n.value, -low_part(ln2), fma(n.value, -ln2, x));
}

Term exp(Term x) {
  x = clamp(x, -double_bias * ln2, 89);
  const Nearest n(x, log2e, double_bias);
  const Term r = reduce_by_ln2(x, n);
  return scale(fma(horner(r, polynomials::exp), r, 1), n);
}

Term exp2(Term x) {
  x = clamp(x, -double_bias, 129);
  const Nearest n(x + (Nearest::shift + double_bias), double_bias);
  const Term r = x - n.value;
  return scale(fma(horner(r, polynomials::exp2), r, 1), n);
}

/// For a function that equals x near 0 and is computed at half size, so that 2^128 is in reach.
Term double_unless_tiny(Term half, Term x) {
  return select(abs(x) < 0x1p-25, x, half + half);
}

Term expm1(Term x) {
  const Term clamped = clamp(x, -20, 89);
  const Nearest n(clamped, log2e, exponent_bias - 1);
  const Term r = reduce_by_ln2(clamped, n);
  const Term half_power = power_of_two(n.biased);
  const Term reduced = fma(r * r, horner(r, polynomials::expm1), r);
  return double_unless_tiny(fma(half_power, reduced, half_power - 0.5), x);
}

/// Half of sinh |x| or of cosh |x|, by the sum formulas for n log(2) + r.
Term half_hyperbolic(Term x, Primitive function) {
  const Term magnitude = at_most(abs(x), 89.5);
  const Nearest n(magnitude, log2e, exponent_bias - 2);
  const Term r = reduce_by_ln2(magnitude, n);
  const Term rising = power_of_two(n.biased);
  const Term negligible = at_most(n.value, 64);
  const Term falling = power_of_two(bits_of((Nearest::shift + exponent_bias - 2) - negligible));
  const Term own = function == Primitive::sinh ? rising - falling : rising + falling;
  const Term other = function == Primitive::sinh ? rising + falling : rising - falling;
  const Term cosh_less_one = r * r * horner(r * r, polynomials::cosh);
  return own + fma(other, odd_series(r, polynomials::sinh), own * cosh_less_one);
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
  x = clamp(x, -10, 10);
  const Nearest n(x, 2 * log2e, exponent_bias);
  const Term r = fma(n.value, -ln2 / 2, x);
  const Term reduced = r * fma(r * r, horner(r * r, polynomials::tanh), 1);
  const Term power = power_of_two(n.biased);
  // Negating 1 - 2^n gives the -0 that lets a zero keep its sign.
  const Term below = -(1 - power);
  const Term above = power + 1;
  return fma(above, reduced, below) / fma(below, reduced, above);
}

/// 1 - 2^(x P(x)), with the power's distance from 1 kept apart so that small results are accurate.
Term erf(Term x) {
  const Term magnitude = at_most(abs(x), 4);
  const Term slope = horner(magnitude, polynomials::erf);
  const Nearest n(magnitude, slope, exponent_bias);
  const Term r = fma(magnitude, slope, -n.value);
  const std::span<const double> ratio = polynomials::exp2_ratio;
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
  constexpr auto lowest = std::bit_cast<std::int32_t>(std::numbers::sqrt2_v<float> / 2);
  const Term exponent = (bits_of(x) - lowest) >> fraction_bits;
  return {from_bits(bits_of(x) - (exponent << fraction_bits)), cast(exponent, DType::f32)};
}

Normalized split(Term x) {
  // A denormal's bits, read as an integer, are 2^149 times its value.
  const Term is_denormal = x < std::numeric_limits<float>::min();
  const Normalized parts = split_normal(select(is_denormal, cast(bits_of(x), DType::f32), x));
  return {parts.mantissa, parts.exponent - select(is_denormal, x.constant(149), 0)};
}

/// The logarithm of `x`, given a value that is right where `x` is positive and finite.
Term with_log_limits(Term logarithm, Term x) {
  const Term off_range = select(x < 0, x.constant(not_a_number), x);
  return select(x == 0, x.constant(-infinity),
                select((0 < x) & (x < infinity), logarithm, off_range));
}

/// log(mantissa) + addend, for a small addend.
Term log_of_mantissa(Term mantissa, std::optional<Term> addend = std::nullopt) {
  const Term f = mantissa - 1;
  const Term series = horner(f, polynomials::log1p);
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
  const Term small = fma(reduced, log10e, exponent * low_part(ln2 * log10e));
  return with_log_limits(fma(exponent, ln2 * log10e, small), x);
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
  const Term is_large = 0x1p30 < x;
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

// Functions whose exponent needs the precision of f64.

/// factor * 2^exponent, rounded from f64 to f32.
Term wide_scale(Operand factor, Term exponent) {
  constexpr double shift = 0x1.8p52 + 1023;
  exponent = clamp(exponent, -300, 300);
  const Term shifted = exponent + shift;
  const Term power = from_bits(bits_of(shifted) << 52);
  const Term reduced = horner(exponent - (shifted - shift), polynomials::wide_exp2);
  return cast(reduced * power * factor, DType::f32);
}

Term pow(Term x, Term y) {
  const Term base = abs(x);
  const auto [mantissa, exponent] = split(base);
  const Term wide_mantissa = cast(mantissa, DType::f64);
  const Term ratio = (wide_mantissa - 1) / (wide_mantissa + 1);
  const Term logarithm = fma(ratio, horner(ratio * ratio, polynomials::wide_log2),
                             cast(with_log_limits(exponent, base), DType::f64));
  const Term general = wide_scale(1, logarithm * cast(y, DType::f64));
  const Term magnitude = select((y == 0) | (base == 1), x.constant(1), general);

  const Term is_whole = trunc(y) == y;
  const Term is_odd = is_whole & (trunc(y * 0.5) != y * 0.5);
  const Term is_undefined = (x < 0) & (base < infinity) & (trunc(y) != y);
  return select(is_undefined, x.constant(not_a_number),
                select(is_odd, flip_sign(magnitude, x), magnitude));
}

Term erfc(Term x) {
  const Term a = cast(at_most(abs(x), 15), DType::f64);
  const Term t = 1 / (a + 2.5);
  const Term tail = wide_scale(t * horner(t, polynomials::wide_erfc), a * a * -log2e);
  return select(x < 0, 2 - tail, tail);
}

// Circular functions.

/// x - turns * pi, with pi in three parts.
Term reduce_by_pi(Term x, Term turns) {
  constexpr double beyond_f64 = 1.2246467991473532e-16;
  x = fma(turns, -pi, x);
  x = fma(turns, -low_part(pi), x);
  return fma(turns, -(low_part(low_part(pi)) + beyond_f64), x);
}

/// Leaves the arguments that `reduce_by_pi` has too few digits for to the C library.
Term unless_huge(Primitive function, Term x, Term fast) {
  return Term(ir::rarely((0x1p15 < abs(x)).expr(), ir::apply(function, {x.expr()}), fast.expr()));
}

/// (-1)^n sin(r)
Term alternating_sine(Term r, const Nearest& n) {
  const Term sine = clamp(odd_series(r, polynomials::sin), -1, 1);
  return from_bits(bits_of(sine) ^ (n.biased << 31));
}

Term sin(Term x) {
  const Nearest n(abs(x), 1 / pi, 0);
  const Term fast = flip_sign(alternating_sine(reduce_by_pi(abs(x), n.value), n), x);
  return unless_huge(Primitive::sin, x, fast);
}

Term cos(Term x) {
  const Nearest n(fma(abs(x), 1 / pi, 0.5) + Nearest::shift, 0);
  return unless_huge(Primitive::cos, x, alternating_sine(reduce_by_pi(abs(x), n.value - 0.5), n));
}

Term tan(Term x) {
  const Nearest n(abs(x), 2 / pi, 0);
  const Term reduced = odd_series(reduce_by_pi(abs(x), n.value * 0.5), polynomials::tan);
  const Term fast = flip_sign(select((n.biased & 1) == 0, reduced, -1 / reduced), x);
  return unless_huge(Primitive::tan, x, fast);
}

/// asin |x| up to a half, and acos |x| / 2 past it.
Term reduced_arcsine(Term x) {
  const Term is_large = 0.5 < abs(x);
  const Term square = select(is_large, fma(abs(x), -0.5, 0.5), x * x);
  const Term root = select(is_large, sqrt(square), abs(x));
  return fma(root * square, horner(square, polynomials::asin), root);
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
  const Term angle = odd_series(ratio, polynomials::atan);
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

}  // namespace

std::optional<ir::Expr> expand_math(Primitive primitive, std::span<const ir::Expr> operands) {
  if (!ir::is_transcendental(primitive) || operands[0]->dtype != DType::f32) {
    return std::nullopt;
  }
  const Term first(operands[0]);
  if (primitive == Primitive::pow) {
    return pow(first, Term(operands[1])).expr();
  }
  if (primitive == Primitive::atan2) {
    return atan2(first, Term(operands[1])).expr();
  }
  for (const Expansion& expansion : unary_expansions) {
    if (expansion.primitive == primitive) {
      return expansion.expand(first).expr();
    }
  }
  return std::nullopt;
}

}  // namespace frit::codegen
