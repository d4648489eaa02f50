// Bessel's J, Y and K, and Airy's function. Each is a Chebyshev series near 0, and further out a
// slowly changing factor of an oscillation or a decay. All work in f64.

#include <limits>
#include <numbers>

#include "passes/decompositions/special/chebyshev.h"
#include "passes/decompositions/table.h"

namespace frit::passes {
namespace {

using series::Series;
using std::numbers::pi;

constexpr double infinity = std::numeric_limits<double>::infinity();

/// J and Y of one order.
struct Oscillation {
  Value j;
  Value y;
};

/// For large x, given the phase, which is x - (2 order + 1) pi / 4.
Oscillation oscillation(const Series& of_p, const Series& of_q, const Value& x, const Value& cosine,
                        const Value& sine) {
  const Value inverse = 1 / x;
  const Value amplitude = sqrt(inverse * (2 / pi));
  const Value p = sum_of(of_p, inverse * inverse) * amplitude;
  const Value q = sum_of(of_q, inverse * inverse) * inverse * amplitude;
  return {p * cosine - q * sine, p * sine + q * cosine};
}

constexpr double oscillation_start = 8;

template <int order>
Oscillation far_from_zero(const Value& input) {
  const Value x = maximum(abs(input), oscillation_start);
  // Subtracting the phase shift from x would round it.
  const Value sum = (call("sin", x) + call("cos", x)) * (std::numbers::sqrt2 / 2);
  const Value difference = (call("sin", x) - call("cos", x)) * (std::numbers::sqrt2 / 2);
  return order == 0 ? oscillation(series::p0, series::q0, x, sum, difference)
                    : oscillation(series::p1, series::q1, x, difference, -sum);
}

template <int order>
Value near_j(const Value& x) {
  return order == 0 ? sum_of(series::j0, x * x) : x * sum_of(series::j1, x * x);
}

template <int order>
Value bessel_j(const Value& x) {
  const Value far = far_from_zero<order>(x).j;
  return where(abs(x) <= oscillation_start, near_j<order>(x),
               order == 0 ? far : where(x < 0, -far, far));
}

template <int order>
Value bessel_y(const Value& x) {
  const Value singular = near_j<order>(x) * log(x);
  const Value near = order == 0 ? sum_of(series::y0, x * x) + singular * (2 / pi)
                                : x * sum_of(series::y1, x * x) + (singular - 1 / x) * (2 / pi);
  return where(x == 0, -infinity, where(x <= oscillation_start, near, far_from_zero<order>(x).y));
}

template <int order, bool is_scaled>
Value bessel_k(const Value& x) {
  constexpr double decay_start = 2;
  const Value square = x * x;
  const Value near = order == 0
                         ? sum_of(series::k0, square) - sum_of(series::i0, square) * log(x)
                         : sum_of(series::k1, square) / x + x * sum_of(series::i1, square) * log(x);
  const Value far = sum_of(order == 0 ? series::far_k0 : series::far_k1, 1 / x) / sqrt(x);
  const Value value = is_scaled
                          ? where(x <= decay_start, near * exp(minimum(x, 2 * decay_start)), far)
                          : where(x <= decay_start, near, far * exp(-x));
  return where(x == 0, infinity, value);
}

Value airy_ai(const Value& x) {
  const Value distance = maximum(abs(x), series::airy.high);
  const Value root = sqrt(distance);
  const Value z = distance * root * (2.0 / 3);
  const Value decaying =
      sum_of(series::far_k_third, 1 / z) * exp(-z) * root / sqrt(z * (3 * pi * pi));
  const Value phase = z - 5 * pi / 12;
  const auto [j, y] =
      oscillation(series::p_third, series::q_third, z, call("cos", phase), call("sin", phase));
  const Value oscillating = (j - y * std::numbers::inv_sqrt3) * root * 0.5;
  return where(x < series::airy.low, oscillating,
               where(x > series::airy.high, decaying, sum_of(series::airy, x)));
}

Value spherical_bessel_j0(const Value& x) {
  const Value divisor = where(x == 0, 1, x);
  return where(x == 0, 1, where(call("isinf", x), 0, call("sin", x) / divisor));
}

template <Value (*function)(const Value& x)>
Decomposition in_f64(std::string_view op) {
  constexpr auto widened = [](const Context& context, const ir::Call<Value>& call) {
    return std::vector{cast(function(cast(call.operands[0], DType::f64)), context.result().dtype)};
  };
  return {op, widened, Decomposition::Operands::as_given};
}

}  // namespace

std::vector<Decomposition> bessel_decompositions() {
  return {
      in_f64<bessel_j<0>>("bessel_j0"),
      in_f64<bessel_j<1>>("bessel_j1"),
      in_f64<bessel_y<0>>("bessel_y0"),
      in_f64<bessel_y<1>>("bessel_y1"),
      in_f64<bessel_k<0, false>>("modified_bessel_k0"),
      in_f64<bessel_k<1, false>>("modified_bessel_k1"),
      in_f64<bessel_k<0, true>>("scaled_modified_bessel_k0"),
      in_f64<bessel_k<1, true>>("scaled_modified_bessel_k1"),
      in_f64<airy_ai>("airy_ai"),
      in_f64<spherical_bessel_j0>("spherical_bessel_j0"),
  };
}

}  // namespace frit::passes
