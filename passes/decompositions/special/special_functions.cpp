// The gamma, error and Bessel functions, and the ops that take floats apart.

#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <ranges>

#include "ir/base/dtypes.h"
#include "passes/decompositions/special/chebyshev.h"
#include "passes/decompositions/table.h"

namespace frit::passes {
namespace {

using std::numbers::pi;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// The constant term comes first.
using Polynomial = std::vector<double>;

Value evaluate(const Polynomial& coefficients, const Value& x) {
  Value total = x.builder().number(coefficients.back());
  for (const double coefficient : coefficients | std::views::reverse | std::views::drop(1)) {
    total = total * x + coefficient;
  }
  return total;
}

/// For a function whose terms cancel too much for f32.
template <Value (*function)(const Value& x)>
Value in_f64(const Context& context, const Value& x) {
  return cast(function(cast(x, DType::f64)), context.result().dtype);
}

// The gamma functions. A recurrence carries the argument far enough for Stirling's series, and a
// reflection serves negative arguments.

/// The Bernoulli numbers of even index, from the second on.
constexpr std::array bernoulli = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                  5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
/// From here on, the series are good to f64.
constexpr int series_start = 10;

double factorial(std::int64_t n) {
  return n < 2 ? 1 : static_cast<double>(n) * factorial(n - 1);
}

/// The exponent is at least 1.
Value power(const Value& base, std::int64_t exponent) {
  return exponent == 1 ? base : power(base, exponent - 1) * base;
}

/// Pi times `x`, less the nearest multiple of pi.
Value reduced_angle(const Value& x) {
  return (x - call("round", x)) * pi;
}

Value lgamma_of_positive(const Value& x) {
  const Value is_near = x < series_start;
  Value rising = x + 0;
  for (int step = 1; step < series_start; ++step) {
    rising = rising * (x + step);
  }
  const Value skipped = where(is_near, rising, 1);
  const Value far = where(is_near, x + series_start, x);
  Polynomial terms;
  for (int k = 1; k <= std::ssize(bernoulli); ++k) {
    terms.push_back(bernoulli[k - 1] / (2 * k * (2 * k - 1)));
  }
  const Value series = evaluate(terms, 1 / (far * far)) / far + (std::log(2 * pi) - 1) / 2;
  const Value stirling = (far - 0.5) * (log(far) - 1) + series;
  return stirling - log(skipped);
}

Value lgamma(const Value& x) {
  const Value direct = lgamma_of_positive(where(x < 0, 1 - x, x));
  const Value sine = abs(call("sin", reduced_angle(x)));
  const Value reflected = where(call("isinf", x), infinity, std::log(pi) - log(sine) - direct);
  return where((x == 1) | (x == 2), 0, where(x < 0, reflected, direct));
}

Value polygamma_of_positive(std::int64_t n, const Value& x) {
  const std::int64_t steps = series_start + n;
  const Value inverse = 1 / (x + steps);
  Value skipped = power(1 / x, n + 1);
  for (int step = 1; step < steps; ++step) {
    skipped = skipped + power(1 / (x + step), n + 1);
  }
  Polynomial terms;
  for (std::int64_t k = 1; k <= std::ssize(bernoulli); ++k) {
    terms.push_back(bernoulli[k - 1] * factorial(2 * k + n - 1) / factorial(2 * k));
  }
  const Value series = factorial(n) / 2 + evaluate(terms, inverse * inverse) * inverse;
  const Value leading = n > 0 ? factorial(n - 1) * power(inverse, n) : log(inverse);
  const Value far = leading + series * power(inverse, n + 1);
  const Value total = far + skipped * factorial(n);
  return n % 2 == 1 ? total : -total;
}

/// As a polynomial in the cotangent c, whose own derivative is -(1 + c * c).
Polynomial cotangent_derivative(std::int64_t n) {
  if (n == 0) {
    return {0, 1};
  }
  const Polynomial previous = cotangent_derivative(n - 1);
  Polynomial next(previous.size() + 1);
  for (int degree = 1; degree < std::ssize(previous); ++degree) {
    next[degree - 1] -= degree * previous[degree];
    next[degree + 1] -= degree * previous[degree];
  }
  return next;
}

Value polygamma(const Context& context, std::int64_t n, const Value& input) {
  const DType dtype = context.result().dtype;
  const Value x = cast(input, DType::f64);
  // PyTorch's digamma alone tells the two zeros apart.
  const Value direct = polygamma_of_positive(n, where(x < 0, 1 - x, n > 0 ? abs(x) : x));
  Value angle = reduced_angle(x);
  // At a pole, PyTorch's digamma is NaN, and its trigamma is finite because pi * x is rounded.
  if (n == 0) {
    angle = where(angle == 0, not_a_number, angle);
  } else if (n == 1) {
    angle = where(angle == 0, cast(input, ir::widened(dtype)) * pi, angle);
  }
  const Value poles =
      evaluate(cotangent_derivative(n), 1 / call("tan", angle)) * std::pow(pi, n + 1);
  return cast(where(x < 0, (n % 2 == 1 ? -direct : direct) - poles, direct), dtype);
}

Value digamma(const Context& context, const Value& x) {
  return polygamma(context, 0, x);
}

// The error function's relatives.

/// Below 4 this is the product, corrected for the rounding of the square. From there on, it is a
/// continued fraction.
Value erfcx(const Value& x) {
  const Value near = call("clamp", x, -30, 4);
  const Value square = near * near;
  const Value product = exp(square) * call("erfc", near);
  const Value direct = product * (1 + call("addcmul", -square, near, near));
  Value fraction = x;
  for (int depth = x.dtype() == DType::f64 ? 24 : 8; depth > 0; --depth) {
    fraction = x + depth / 2.0 / fraction;
  }
  return where(x < 4, direct, std::numbers::inv_sqrtpi / fraction);
}

/// Refines an estimate of erfinv(y) by Halley's method. y is from 0 to 1, and `rest` is 1 - y.
Value refined_inverse_erf(Value x, const Value& y, const Value& rest, int steps) {
  for (; steps > 0; --steps) {
    const Value excess = where(y < 0.5, call("erf", x) - y, rest - call("erfc", x));
    const Value newton = excess / exp(-x * x) * (std::sqrt(pi) / 2);
    x = where(call("isfinite", newton), x - newton / (1 + x * newton), x);
  }
  return x;
}

Value erfinv(const Value& x) {
  const Value y = abs(x);
  const Value root = sqrt(6 - log((1 - y) * (1 + y)));
  const Value estimate =
      where(y == 1, infinity, y * (root * sum_of(series::inverse_erf, 1 / root)));
  const int steps = x.dtype() == DType::f64 ? 1 : 0;
  return call("copysign", refined_inverse_erf(estimate, y, 1 - y, steps), x);
}

/// The tails go further than erfinv's series does, so this starts from Winitzki's estimate.
Value ndtri(const Value& p) {
  constexpr double shape = 0.147;
  const Value y = abs(2 * p - 1);
  const Value rest = 2 * minimum(p, 1 - p);
  const Value logarithm = minimum(0, log(rest * (1 + y)));
  const Value centre = logarithm / 2 + 2 / (pi * shape);
  const Value estimate = sqrt(sqrt(centre * centre - logarithm / shape) - centre);
  const Value size = refined_inverse_erf(estimate, y, rest, p.dtype() == DType::f64 ? 4 : 3);
  return call("copysign", size * std::numbers::sqrt2, p - 0.5);
}

/// A modified Bessel function of the first kind, by its power series below 20 and by its asymptotic
/// series from there on.
template <int order, bool is_scaled>
Value bessel(const Value& input) {
  const Value x = abs(input);
  const Value quarter_square = x * x / 4;
  const Value inverse = 1 / x;
  Value near = x.builder().number(1.0);
  Value far = near;
  for (int k = 36; k > 0; --k) {
    near = 1 + near * (quarter_square * (1.0 / (k * (k + order))));
  }
  for (int k = 24; k > 0; --k) {
    far = 1 + far * (inverse * (((2 * k - 1) * (2 * k - 1) - 4 * order) / (8.0 * k)));
  }
  near = order == 1 ? near * x / 2 : near;
  far = far * rsqrt(2 * pi * x);
  const Value value =
      is_scaled ? where(x < 20, near * exp(-x), far) : where(x < 20, near, far * exp(x));
  return order == 1 ? call("copysign", value, input) : value;
}

// The parts of a float.

constexpr int fraction_bits = 52;
constexpr std::int64_t exponent_bias = 1023;
constexpr std::int64_t exponent_mask = 2047;

Value ldexp(const Context& context, const Value& x, const Value& other) {
  const DType dtype = context.result().dtype;
  if (!ir::is_floating(x.dtype()) || !ir::is_integer(other.dtype())) {
    return x * call("pow", 2.0, cast(other, ir::widened(dtype)));
  }
  // The power of two may be out of range where the result is not, so it comes in three parts.
  const Value fitting = other.dtype() == DType::u64 ? minimum(other, INT64_MAX) : other;
  const Value exponent = call("clamp", cast(fitting, DType::i64), -3000, 3000);
  const Value third = call("div", exponent, 3, "trunc");
  Value result = cast(x, DType::f64);
  for (const Value& part : {third, third, exponent - 2 * third}) {
    result = result * call("bitcast", (part + exponent_bias) << fraction_bits, DType::f64);
  }
  return cast(result, dtype);
}

std::vector<Value> frexp(const Value& input) {
  constexpr std::int64_t half = exponent_bias - 1;  // The exponent field of 0.5.
  const Value x = cast(input, DType::f64);
  // A subnormal number is first scaled to a normal one.
  const Value is_tiny = abs(x) < 0x1p-1000;
  const Value bits = call("bitcast", where(is_tiny, x * 0x1p100, x), DType::i64);
  const Value exponent =
      ((bits >> fraction_bits) & exponent_mask) - where(is_tiny, half + 100, half);
  const Value cleared = bits & ~(exponent_mask << fraction_bits);
  const Value mantissa = call("bitcast", cleared | (half << fraction_bits), DType::f64);
  const Value is_ordinary = call("isfinite", x) & (x != 0);
  return {cast(where(is_ordinary, mantissa, x), input.dtype()),
          cast(where(is_ordinary, exponent, 0), DType::i32)};
}

Value nextafter(const Value& x, const Value& target) {
  const DType wide_integer = x.dtype() == DType::f64 ? DType::i64 : DType::i32;
  const Value bits = call("bitcast", x, ir::is_half(x.dtype()) ? DType::i16 : wide_integer);
  const Value moved =
      call("bitcast", where((target > x) == (x > 0), bits + 1, bits - 1), x.dtype());
  const Value least = call("bitcast", call("ones_like", bits), x.dtype());
  const Value next = where(x == 0, call("copysign", least, target), moved);
  return where(isnan(x) | isnan(target), not_a_number, where(x == target, target, next));
}

}  // namespace

std::vector<Decomposition> special_function_decompositions() {
  using enum Decomposition::Operands;
  return {
      {"lgamma", decomposition<in_f64<lgamma>>, as_given},
      {"digamma", decomposition<digamma>, as_given},
      {"polygamma", decomposition<polygamma>, as_given},
      {"erfcx", decomposition<erfcx>, promoted},
      {"erfinv", decomposition<erfinv>, promoted},
      {"ndtri", decomposition<ndtri>, promoted},
      {"i0", decomposition<in_f64<bessel<0, false>>>, as_given},
      {"i1", decomposition<in_f64<bessel<1, false>>>, as_given},
      {"i0e", decomposition<in_f64<bessel<0, true>>>, as_given},
      {"i1e", decomposition<in_f64<bessel<1, true>>>, as_given},
      {"ldexp", decomposition<ldexp>},
      {"frexp", decomposition<frexp>, as_given},
      {"nextafter", decomposition<nextafter>, selected},
  };
}

}  // namespace frit::passes
