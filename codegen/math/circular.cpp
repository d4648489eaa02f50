// The circular functions, their inverses, and `hypot`.

#include <bit>

#include "codegen/math/functions.h"

namespace frit::codegen::math {
namespace {

using ir::Primitive;
using std::numbers::pi;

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

/// asin |x| up to a half, and acos |x| / 2 past it.
Term reduced_arcsine(Term x) {
  const Term is_large = 0.5 < abs(x);
  const Term square = select(is_large, fma(abs(x), -0.5, 0.5), x * x);
  const Term root = select(is_large, sqrt(square), abs(x));
  return fma(root * square, horner(square, series_for(x).asin), root);
}

/// The angle in the first quadrant whose tangent is `ratio`, or its reciprocal where `is_steep`.
Term first_quadrant_angle(Term ratio, Term is_steep) {
  const Term angle = odd_series(ratio, series_for(ratio).atan);
  return select(is_steep, pi / 2 - angle, angle);
}

}  // namespace

Term sin(Term x) {
  const Nearest n(abs(x), 1 / pi, 0);
  const Term fast = flip_sign(alternating_sine(reduce_by_pi(abs(x), n.value), n), x);
  return unless_huge(Primitive::sin, x, fast);
}

Term cos(Term x) {
  const Nearest n(fma(abs(x), 1 / pi, 0.5) + format_of(x).shift, 0);
  return unless_huge(Primitive::cos, x, alternating_sine(reduce_by_pi(abs(x), n.value - 0.5), n));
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

Term asin(Term x) {
  const Term angle = reduced_arcsine(x);
  return flip_sign(select(0.5 < abs(x), fma(angle, -2, pi / 2), angle), x);
}

Term acos(Term x) {
  const Term angle = flip_sign(reduced_arcsine(x), x);
  const Term near_end = fma(angle, 2, select(x < 0, x.constant(pi), 0));
  return select(0.5 < abs(x), near_end, pi / 2 - angle);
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

}  // namespace frit::codegen::math
