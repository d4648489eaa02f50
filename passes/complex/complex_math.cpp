#include "passes/complex/complex_math.h"

#include <limits>
#include <numbers>

namespace frit::passes {
namespace {

using ir::Primitive;
using std::numbers::ln10, std::numbers::ln2, std::numbers::pi;

constexpr double infinity = std::numeric_limits<double>::infinity();

Value copysign(const Operand& size, const Value& sign) {
  return call("copysign", size.in(sign.builder()), sign);
}
Value atan2(const Value& y, const Value& x) {
  return call("atan2", y, x);
}
Value log1p(const Value& x) {
  return call("log1p", x);
}
Value is_infinite(const Value& x) {
  return abs(x) == infinity;
}
Value is_finite(const Value& x) {
  return abs(x) < infinity;
}

/// One of two limits, by the precision of `x`.
double by_precision(const Value& x, double for_f32, double for_f64) {
  return x.dtype() == DType::f32 ? for_f32 : for_f64;
}

Complex choose(const Value& condition, const Complex& if_true, const Complex& if_false) {
  return {where(condition, if_true.re, if_false.re), where(condition, if_true.im, if_false.im)};
}
Complex converted(const Complex& z, DType dtype) {
  return {cast(z.re, dtype), cast(z.im, dtype)};
}
Complex scaled(const Complex& z, const Operand& factor) {
  return {z.re * factor, z.im * factor};
}
/// i conj(z), which turns an odd circular function into its hyperbolic twin and back.
Complex swapped(const Complex& z) {
  return {z.im, z.re};
}

Value larger_part(const Complex& z) {
  return maximum(abs(z.re), abs(z.im));
}
Value has_infinite_part(const Complex& z) {
  return is_infinite(z.re) | is_infinite(z.im);
}

// Arithmetic.

Complex product(const Complex& z, const Complex& w) {
  return {z.re * w.re - z.im * w.im, z.re * w.im + z.im * w.re};
}

// Smith's method, which divides through by the divisor's larger part instead of squaring it.
Complex quotient(const Complex& dividend, const Complex& divisor) {
  const double half_range = by_precision(divisor.re, 0x1p126, 0x1p1022);
  const Value is_huge = maximum(larger_part(dividend), larger_part(divisor)) > half_range;
  const Value scale = where(is_huge & (larger_part(divisor) > 1), full_like(divisor.re, 0.5), 1);
  const Complex z = scaled(dividend, scale);
  const Complex w = scaled(divisor, scale);

  // Where the imaginary part leads, both operands are turned by a quarter.
  const Value is_upright = abs(w.re) < abs(w.im);
  const Complex top = choose(is_upright, {z.im, -z.re}, z);
  const Complex bottom = choose(is_upright, {w.im, -w.re}, w);
  const Value is_degenerate = (bottom.re == 0) | is_infinite(bottom.re);
  const Value ratio = where(is_degenerate & ~isnan(bottom.im), 0, bottom.im / bottom.re);
  const Value length = where(is_degenerate, bottom.re + 0, bottom.re + bottom.im * ratio);
  return {(top.re + top.im * ratio) / length, (top.im - top.re * ratio) / length};
}

Value magnitude(const Complex& z) {
  return emit(Primitive::hypot, {z.re, z.im});
}

// The larger part of the root comes from a sum that cannot cancel, and the other from that.
Complex square_root(const Complex& z) {
  const Value larger = larger_part(z);
  const Value is_huge = larger > 0x1p100;
  const Value is_tiny = larger < 0x1p-100;
  const Complex w = scaled(z, where(is_huge, 0x1p-4, where(is_tiny, 0x1p60, full_like(larger, 1))));
  const Value undo = where(is_huge, 0x1p2, where(is_tiny, 0x1p-30, full_like(larger, 1)));
  const Value major = sqrt((abs(w.re) + magnitude(w)) * 0.5) * undo;
  const Value minor = where(larger == 0, 0, abs(z.im) / (major * 2));
  const Complex root = choose(z.re < 0, {minor, major}, {major, minor});
  const Value is_vertical = is_infinite(z.im);
  return {where(is_vertical, infinity, root.re),
          copysign(where(is_vertical, infinity, root.im), z.im)};
}

// Exponentials.

/// Past this, exp is taken of half its argument and applied twice, with the sine in between.
double overflow_limit(const Value& x) {
  return by_precision(x, 80, 700);
}

Complex exponential(const Complex& z) {
  const auto& [x, y] = z;
  const Value is_large = x > overflow_limit(x);
  const Value first = exp(where(is_large, x * 0.5, x));
  const Value second = where(is_large, first, 1);
  const Value has_no_angle = is_infinite(x) & ~is_finite(y);
  const Value re = where(has_no_angle, first, first * call("cos", y) * second);
  const Value im = where(has_no_angle & (x < 0), 0, first * call("sin", y) * second);
  return {re, where(y == 0, y, im)};
}

Complex exponential_minus_one(const Complex& z) {
  const Complex whole = exponential(z);
  const Value half_sine = call("sin", z.im * 0.5);
  const Value small = call("expm1", z.re) * call("cos", z.im) - 2 * half_sine * half_sine;
  return {where(abs(z.re) < 1, small, whole.re - 1), whole.im};
}

Value log_magnitude(const Complex& z) {
  const Value larger = larger_part(z);
  const Value ratio = where(larger == 0, 0, minimum(abs(z.re), abs(z.im)) / larger);
  return where(has_infinite_part(z), infinity, log(larger) + log1p(ratio * ratio) * 0.5);
}

Complex logarithm(const Complex& z) {
  return {log_magnitude(z), atan2(z.im, z.re)};
}

Complex logarithm_of_successor(const Complex& z) {
  const Complex whole = logarithm({z.re + 1, z.im});
  const Value small = log1p(z.re * (z.re + 2) + z.im * z.im) * 0.5;
  return {where(larger_part(z) < 0.5, small, whole.re), whole.im};
}

Complex power(const Complex& base, const Complex& exponent) {
  const Complex one{full_like(base.re, 1), full_like(base.re, 0)};
  return choose(larger_part(exponent) == 0, one, exponential(product(exponent, logarithm(base))));
}

// Hyperbolic functions, from which the circular ones follow.

/// sinh(x) and cosh(x), each still to be multiplied by `rest`.
struct Hyperbola {
  Value sine;
  Value cosine;
  Value rest;
};

Hyperbola hyperbola(const Value& x) {
  const Value is_large = abs(x) > overflow_limit(x);
  const Value excess = call("expm1", where(is_large, abs(x) * 0.5, abs(x)));
  const Value whole = excess + 1;
  return {copysign(where(is_large, whole, excess + excess / whole) * 0.5, x),
          (whole + 1 / whole) * 0.5, where(is_large, whole, 1)};
}

/// Where x is infinite and y is no angle, only the real part's size is known.
Value unless_unbounded(const Complex& z, const Value& re) {
  return where(is_infinite(z.re) & ~is_finite(z.im), infinity, re);
}

/// sinh(x) times a sine or cosine, and 0 for an x of 0 even if that is NaN.
Value sinh_times(const Hyperbola& curve, const Value& factor) {
  return where((curve.sine == 0) & isnan(factor), 0, curve.sine * factor * curve.rest);
}

Complex hyperbolic_sine(const Complex& z) {
  const Hyperbola curve = hyperbola(z.re);
  return {unless_unbounded(z, sinh_times(curve, call("cos", z.im))),
          where(z.im == 0, z.im, curve.cosine * call("sin", z.im) * curve.rest)};
}

Complex hyperbolic_cosine(const Complex& z) {
  const Hyperbola curve = hyperbola(z.re);
  return {unless_unbounded(z, curve.cosine * call("cos", z.im) * curve.rest),
          where(z.im == 0, z.im * copysign(1, z.re), sinh_times(curve, call("sin", z.im)))};
}

// The denominator, sinh(x)^2 + cos(y)^2, does not cancel near the poles.
Complex hyperbolic_tangent(const Complex& z) {
  const auto& [x, y] = z;
  const Hyperbola curve = hyperbola(x);
  const Value cosine = call("cos", y);
  const Value turn = call("sin", y) * cosine;
  const Value denominator = curve.sine * curve.sine + cosine * cosine;
  const Complex near{curve.sine * curve.cosine / denominator, turn / denominator};
  const Complex far{copysign(1, x), where(is_finite(y), turn * 4 * exp(abs(x) * -2), 0)};
  const Complex result = choose(is_infinite(x) | ((abs(x) > 30) & is_finite(y)), far, near);
  return {where(x == 0, x, result.re), where(y == 0, y, result.im)};
}

// Inverse functions, in f64, by Kahan's formulas. Far from 0 they are logarithms.

Value is_far(const Complex& z) {
  return (larger_part(z) > 0x1p100) | has_infinite_part(z);
}

struct ArcParts {
  Complex below;  ///< sqrt(1 - z)
  Complex above;  ///< sqrt(1 + z)
  Value height;   ///< The imaginary part of asin(z), and of -acos(z).
};

ArcParts arc_parts(const Complex& z) {
  const Complex below = square_root({1 - z.re, -z.im});
  const Complex above = square_root({1 + z.re, z.im});
  const Value near = call("asinh", below.re * above.im - below.im * above.re);
  return {below, above, where(is_far(z), copysign(log_magnitude(z) + ln2, z.im), near)};
}

Complex arc_sine(const Complex& z) {
  const ArcParts arc = arc_parts(z);
  const Value across = where(is_far(z), abs(z.im), product(arc.below, arc.above).re);
  return {where(z.re == 0, z.re, atan2(z.re, across)), arc.height};
}

Complex arc_cosine(const Complex& z) {
  const ArcParts arc = arc_parts(z);
  const Value angle =
      where(is_far(z), atan2(abs(z.im), z.re), atan2(arc.below.re, arc.above.re) * 2);
  return {where(z.re == 0, pi / 2, angle), -arc.height};
}

Complex area_cosine(const Complex& z) {
  const Complex arc = arc_cosine(z);
  return {abs(arc.im), copysign(arc.re, z.im)};
}

Complex area_tangent(const Complex& z) {
  const Value x = abs(z.re);
  const Value& y = z.im;
  const Value gap = 1 - x;
  // At the branch point, the square of y would underflow.
  const Value width = where((gap == 0) & (abs(y) < 0x1p-100), (ln2 - log(abs(y))) * 0.5,
                            log1p(x * 4 / (gap * gap + y * y)) * 0.25);
  const Complex near{width, atan2(y * 2, gap * (1 + x) - y * y) * 0.5};
  const Value length = magnitude(z);
  const Complex far{where(is_infinite(length), 0, x / length / length),
                    where(isnan(y), y, copysign(pi / 2, y))};
  const Complex result = choose(is_far(z), far, near);
  return {copysign(where(x == 0, x, result.re), z.re), result.im};
}

/// The functions that would magnify the rounding errors of f32.
Complex apply_in_f64(Primitive primitive, const Complex& z, const Complex& w) {
  switch (primitive) {
    case Primitive::pow:
      return power(z, w);
    case Primitive::exp2:
      return exponential(scaled(z, ln2));
    case Primitive::asin:
      return arc_sine(z);
    case Primitive::acos:
      return arc_cosine(z);
    case Primitive::atan:
      return swapped(area_tangent(swapped(z)));
    case Primitive::asinh:
      return swapped(arc_sine(swapped(z)));
    case Primitive::acosh:
      return area_cosine(z);
    case Primitive::atanh:
      return area_tangent(z);
    default:
      fail(Error::Kind::unsupported, "{}: does not take complex numbers",
           ir::info_of(primitive).name);
  }
}

/// z times i to the power of `quarters`, an integer. It is exact.
Complex turned(const Complex& z, const Value& quarters) {
  const Complex odd = choose((quarters & 1) != 0, {0 - z.im, z.re}, z);
  return choose((quarters & 2) != 0, {0 - odd.re, 0 - odd.im}, odd);
}

}  // namespace

Complex apply_complex(Primitive primitive, const Complex& z, const Complex& w) {
  switch (primitive) {
    case Primitive::neg:
      return {-z.re, -z.im};
    case Primitive::add:
      return {z.re + w.re, z.im + w.im};
    case Primitive::sub:
      return {z.re - w.re, z.im - w.im};
    case Primitive::mul:
      return product(z, w);
    case Primitive::div:
      return quotient(z, w);
    case Primitive::abs:
      return {magnitude(z), full_like(z.re, 0)};
    case Primitive::sqrt:
      return square_root(z);
    case Primitive::exp:
      return exponential(z);
    case Primitive::expm1:
      return exponential_minus_one(z);
    case Primitive::log:
      return logarithm(z);
    case Primitive::log2:
      return scaled(logarithm(z), 1 / ln2);
    case Primitive::log10:
      return scaled(logarithm(z), 1 / ln10);
    case Primitive::log1p:
      return logarithm_of_successor(z);
    case Primitive::sinh:
      return hyperbolic_sine(z);
    case Primitive::cosh:
      return hyperbolic_cosine(z);
    case Primitive::tanh:
      return hyperbolic_tangent(z);
    case Primitive::sin:
      return swapped(hyperbolic_sine(swapped(z)));
    case Primitive::cos:
      return hyperbolic_cosine({-z.im, z.re});
    case Primitive::tan:
      return swapped(hyperbolic_tangent(swapped(z)));
    default:
      return converted(apply_in_f64(primitive, converted(z, DType::f64), converted(w, DType::f64)),
                       z.re.dtype());
  }
}

Complex complex_matmul(const Complex& left, const Complex& right) {
  const auto times = [](const Value& a, const Value& b) { return emit(prim::Matmul{a, b}); };
  return {times(left.re, right.re) - times(left.im, right.im),
          times(left.re, right.im) + times(left.im, right.re)};
}

// An accumulator holds one real number, so magnitudes are multiplied and angles are added. Whole
// quarter turns are counted apart, which keeps a product of real or imaginary numbers on its axis.
Complex product_along(const Complex& factors, const Accumulate& accumulate) {
  const Complex z = converted(factors, DType::f64);
  const Value quarters = where(abs(z.re) < abs(z.im), where(z.im > 0, 1, 3), where(z.re < 0, 2, 0));
  const Complex level = turned(z, -quarters);
  const Value angle = accumulate(atan2(level.im, abs(level.re)), ir::Reduction::sum);
  const Value length = accumulate(magnitude(z), ir::Reduction::prod);
  const Complex rest{length * call("cos", angle),
                     where(angle == 0, 0, length * call("sin", angle))};
  return converted(turned(rest, accumulate(quarters, ir::Reduction::sum)), factors.re.dtype());
}

}  // namespace frit::passes
