// Pointwise ops whose elements each take as many steps as they need. Floats are computed in f64.

#include <array>
#include <limits>
#include <numbers>

#include "passes/decompositions/loops.h"
#include "passes/decompositions/table.h"

namespace frit::passes {
namespace {

using Tensors = std::vector<Value>;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

// Euclid's algorithm. The least integer has no magnitude, and stays negative.

Value gcd(const Value& input, const Value& other) {
  const auto step = [](const Tensors& pair) -> Tensors {
    return {call("fmod", pair[1], where(pair[0] == 0, 1, pair[0])), pair[0]};
  };
  const auto is_active = [](const Tensors& pair) { return pair[0] != 0; };
  return abs(iterate(is_active, step, {abs(input), abs(other)}, {}).back());
}

Value lcm(const Value& input, const Value& other) {
  const Value divisor = gcd(input, other);
  const Value quotient = call("div", input, where(divisor == 0, 1, divisor), "trunc");
  // PyTorch multiplies the narrowest integers as int.
  const DType wide = size_of(input.dtype()) < 4 ? DType::i32 : input.dtype();
  return cast(abs(cast(quotient, wide) * cast(other, wide)), input.dtype());
}

// Orthogonal polynomials.

/// The polynomial of degree 0 is 1. `next` gives that of degree k + 1 from those of k and k - 1.
struct Family {
  Value (*first)(const Value& x);
  Value (*next)(const Value& x, const Value& k, const Value& last, const Value& before);
};

template <int slope, int offset>
constexpr Family chebyshev{[](const Value& x) { return x * slope + offset; },
                           [](const Value& x, const Value& /*k*/, const Value& last,
                              const Value& before) { return 2 * x * last - before; }};
template <int scale>
constexpr Family hermite{[](const Value& x) { return x * scale; },
                         [](const Value& x, const Value& k, const Value& last,
                            const Value& before) { return (x * last - k * before) * scale; }};
constexpr Family laguerre{
    [](const Value& x) { return 1 - x; },
    [](const Value& x, const Value& k, const Value& last, const Value& before) {
      return ((2 * k + 1 - x) * last - k * before) / (k + 1);
    }};
constexpr Family legendre{
    [](const Value& x) { return x; },
    [](const Value& x, const Value& k, const Value& last, const Value& before) {
      return ((2 * k + 1) * x * last - k * before) / (k + 1);
    }};

Value polynomial_of(const Family& family, const Value& x, const Value& n,
                    std::optional<double> known_degree) {
  constexpr double most_unrolled = 32;
  // The state is the degree so far, its polynomial, and the one before that.
  const auto step = [&family](const Tensors& given) -> Tensors {
    return {given[0] + 1, family.next(given[3], given[0], given[1], given[2]), given[1]};
  };
  Tensors state{full_like(x, 1), family.first(x), full_like(x, 1)};
  if (known_degree && *known_degree <= most_unrolled) {
    for (int degree = 2; degree <= *known_degree; ++degree) {
      state.push_back(x);
      state = step(state);
    }
  } else {
    const auto is_active = [](const Tensors& given) {
      return (given[0] + 1 <= given[4]) & ~isnan(given[1]);
    };
    state = iterate(is_active, step, state, {x, where(call("isinf", n), 0, n)});
  }
  return where(call("isfinite", n) & (n > -1), where(n < 1, 1, state[1]), 0);
}

template <const Family& family, bool is_shifted = false>
Value polynomial(const Context& context, const Value& input, const Value& n) {
  const Value x = cast(input, DType::f64);
  return cast(polynomial_of(family, is_shifted ? 2 * x - 1 : x, cast(n, DType::f64),
                            context.given.operands[1].known_number()),
              input.dtype());
}

// The regularised incomplete gamma functions, P and Q = 1 - P.

/// From here on the series would take thousands of steps, and Temme's expansion is good to 1e-10.
constexpr double large_shape = 1e5;

/// P(a, x) is x^a e^-x / Gamma(a) times this, which converges quickly below x = a + 1.
Value gamma_series(const Value& a, const Value& x) {
  // The state is the last divisor, the last term and the sum.
  const auto step = [](const Tensors& given) -> Tensors {
    const Value term = given[1] * given[3] / (given[0] + 1);
    return {given[0] + 1, term, given[2] + term};
  };
  const auto is_active = [](const Tensors& given) { return given[1] > given[2] * 1e-17; };
  return iterate(is_active, step, {a, 1 / a, 1 / a}, {x}).back();
}

/// The same for Q above x = a + 1: a continued fraction, by Lentz's method.
Value gamma_fraction(const Value& a, const Value& x) {
  // The state is the depth, the two running ratios, their product and the value.
  const auto step = [](const Tensors& given) -> Tensors {
    const Value depth = given[0] + 1;
    const Value numerator = depth * (given[5] - depth);
    const Value denominator = given[6] + 1 - given[5] + 2 * depth;
    const Value above = denominator + numerator / given[1];
    const Value below = 1 / (denominator + numerator * given[2]);
    return {depth, above, below, above * below, given[4] * (above * below)};
  };
  const auto is_active = [](const Tensors& given) {
    return (abs(given[3] - 1) > 5e-16) & (given[0] < large_shape);
  };
  const Value first = 1 / (x + 1 - a);
  return iterate(is_active, step,
                 {full_like(x, 0), full_like(x, infinity), first, full_like(x, 0), first}, {a, x})
      .back();
}

/// The leading terms of Temme's expansion. `sign` is 1 for Q, and -1 for P.
Value gamma_of_large_shape(const Value& a, const Value& x, int sign) {
  const Value excess = (x - a) / a;
  const Value is_near = abs(excess) < 1e-3;
  const Value eta =
      where(is_near, excess * (1 - excess * (1.0 / 3 - excess * (7.0 / 36 - excess * 73 / 540))),
            call("copysign", sqrt(2 * (excess - call("log1p", excess))), excess));
  const Value correction = where(is_near, eta / 12 - 1.0 / 3, 1 / excess - 1 / eta);
  return call("erfc", sign * eta * sqrt(a / 2)) / 2 +
         sign * correction * exp(-a * eta * eta / 2) * rsqrt(2 * std::numbers::pi * a);
}

template <bool is_upper>
Value incomplete_gamma(const Value& input, const Value& other) {
  const Value a = cast(input, DType::f64);
  const Value x = cast(other, DType::f64);
  const Value is_ordinary = (a > 0) & (a < large_shape) & (x > 0) & (x < infinity);
  const Value is_below = x < a + 1;
  // Each loop ends at once for the elements that do not need it.
  const Value shape = where(is_ordinary, a, 1);
  const Value series = gamma_series(shape, where(is_ordinary & is_below, x, 0));
  const Value fraction = gamma_fraction(shape, where(is_ordinary & ~is_below, x, 1e30));
  const Value tail = where(is_below, series, fraction) * exp(a * log(x) - x - call("lgamma", a));

  Value value = where(is_below != is_upper, tail, 1 - tail);
  value = where(a >= large_shape, gamma_of_large_shape(a, x, is_upper ? 1 : -1), value);
  const Value is_all = (a == 0) | (x == infinity);
  const Value is_none = (x == 0) | (a == infinity);
  value = where(is_all, is_upper ? 0 : 1, where(is_none, is_upper ? 1 : 0, value));
  const Value is_defined =
      ~((a < 0) | (x < 0) | ((a == 0) & ~(x > 0)) | ((a == infinity) & (x == a)));
  return cast(where(is_defined, value, not_a_number), input.dtype());
}

/// Hurwitz's zeta: some terms of the sum, and then the Euler-Maclaurin formula for the rest.
Value zeta(const Value& input, const Value& other) {
  constexpr double formula_start = 12;
  // (2k)! over the Bernoulli number of index 2k.
  constexpr std::array divisors = {12.0,          -720.0,
                                   30240.0,       -1209600.0,
                                   47900160.0,    -1307674368000.0 / 691,
                                   74724249600.0, -10670622842880000.0 / 3617};
  const Value x = cast(input, DType::f64);
  const Value q = cast(other, DType::f64);
  const Value is_pole = (x == 1) | ((q <= 0) & (q == floor(q)));
  // PyTorch gives NaN, and not 0, where an infinity makes every term vanish.
  const Value vanishes = (q == infinity) | ((x == infinity) & (q > 1));
  const Value has_real_terms = (q > 0) | (x == floor(x));
  const Value is_defined = ~(x < 1) & (is_pole | (has_real_terms & ~vanishes));
  const Value start = where(is_defined & ~is_pole, q, 1);
  // The state is the next base and the sum so far.
  const auto step = [](const Tensors& given) -> Tensors {
    return {given[0] + 1, given[1] + call("pow", given[0], -given[2])};
  };
  // Past 2^53, adding 1 would get nowhere.
  const Value end = minimum(maximum(start, 0) + formula_start, 0x1p52);
  const Tensors head = iterate([](const Tensors& given) { return given[0] < given[3]; }, step,
                               {start, full_like(x, 0)}, {x, end});
  const Value& base = head[0];
  const Value power = call("pow", base, -x);
  Value factor = base / (x - 1) + 0.5;
  Value rising = x / base;
  for (int k = 0; k < std::ssize(divisors); ++k) {
    factor = factor + rising / divisors[k];
    rising = rising * (x + (2 * k + 1)) * (x + (2 * k + 2)) / (base * base);
  }
  const Value value = head[1] + where(power == 0, 0, power * factor);
  return cast(where(is_defined, where(is_pole, infinity, value), not_a_number), input.dtype());
}

}  // namespace

std::vector<Decomposition> iteration_decompositions() {
  constexpr auto promoted = Decomposition::Operands::promoted;
  return {
      {"gcd", decomposition<gcd>, promoted},
      {"lcm", decomposition<lcm>, promoted},
      {"igamma", decomposition<incomplete_gamma<false>>, promoted},
      {"igammac", decomposition<incomplete_gamma<true>>, promoted},
      {"zeta", decomposition<zeta>, promoted},
      {"chebyshev_polynomial_t", decomposition<polynomial<chebyshev<1, 0>>>, promoted},
      {"chebyshev_polynomial_u", decomposition<polynomial<chebyshev<2, 0>>>, promoted},
      {"chebyshev_polynomial_v", decomposition<polynomial<chebyshev<2, -1>>>, promoted},
      {"chebyshev_polynomial_w", decomposition<polynomial<chebyshev<2, 1>>>, promoted},
      {"shifted_chebyshev_polynomial_t", decomposition<polynomial<chebyshev<1, 0>, true>>,
       promoted},
      {"shifted_chebyshev_polynomial_u", decomposition<polynomial<chebyshev<2, 0>, true>>,
       promoted},
      {"shifted_chebyshev_polynomial_v", decomposition<polynomial<chebyshev<2, -1>, true>>,
       promoted},
      {"shifted_chebyshev_polynomial_w", decomposition<polynomial<chebyshev<2, 1>, true>>,
       promoted},
      {"hermite_polynomial_h", decomposition<polynomial<hermite<2>>>, promoted},
      {"hermite_polynomial_he", decomposition<polynomial<hermite<1>>>, promoted},
      {"laguerre_polynomial_l", decomposition<polynomial<laguerre>>, promoted},
      {"legendre_polynomial_p", decomposition<polynomial<legendre>>, promoted},
  };
}

}  // namespace frit::passes
