#pragma once

#include <cmath>
#include <concepts>
#include <cstdint>
#include <numbers>

#include "runtime/eager/elements.h"

// Scalar arithmetic on the wide types. Integers wrap, and nothing traps but a zero divisor.
namespace frit::runtime::eager::scalar {

using Integer = std::int64_t;
/// For u64 alone, since Integer holds the narrower dtypes.
using Unsigned = std::uint64_t;

template <class Wide>
Wide plus(Wide a, Wide b) {
  return a + b;
}
inline Integer plus(Integer a, Integer b) {
  return static_cast<Integer>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
}

template <class Wide>
Wide times(Wide a, Wide b) {
  return a * b;
}
inline Integer times(Integer a, Integer b) {
  return static_cast<Integer>(static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b));
}

/// As in PyTorch, and unlike in C, a product that is NaN is not searched for lost infinities.
template <class Part>
std::complex<Part> times(std::complex<Part> a, std::complex<Part> b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

template <class Wide>
Wide divided(Wide a, Wide b) {
  return a / b;
}
/// The same holds for a quotient. No product of two doubles overflows a long double.
inline Complex divided(Complex a, Complex b) {
  using Long = std::complex<long double>;
  if (b == 0.0) {
    return a / 0.0;
  }
  if (std::isinf(b.real()) || std::isinf(b.imag())) {
    return times(a, Complex(std::isnan(b.real()) || std::isnan(b.imag()) ? NAN : 0));
  }
  return Complex(times(Long(a), std::conj(Long(b))) / std::norm(Long(b)));
}

template <class Wide>
Wide negative(Wide a) {
  return -a;
}
inline Integer negative(Integer a) {
  return times(a, Integer{-1});
}

template <class Wide>
Wide magnitude(Wide a) {
  return std::abs(a);
}
inline Integer magnitude(Integer a) {
  return a < 0 ? negative(a) : a;
}
inline Unsigned magnitude(Unsigned a) {
  return a;
}

template <class Wide>
Wide multiply_add(Wide a, Wide b, Wide c) {
  if constexpr (std::floating_point<Wide>) {
    return std::fma(a, b, c);
  } else {
    return plus(times(a, b), c);
  }
}

template <class Wide>
Wide trunc_divide(Wide a, Wide b) {
  return std::trunc(a / b);
}
inline Integer trunc_divide(Integer a, Integer b) {
  return b == -1 ? negative(a) : a / b;
}
inline Unsigned trunc_divide(Unsigned a, Unsigned b) {
  return a / b;
}

template <class Wide>
Wide trunc_remainder(Wide a, Wide b) {
  return std::fmod(a, b);
}
inline Integer trunc_remainder(Integer a, Integer b) {
  return b == -1 ? 0 : a % b;
}
inline Unsigned trunc_remainder(Unsigned a, Unsigned b) {
  return a % b;
}

template <class Wide>
bool rounds_differently(Wide rest, Wide divisor) {
  return rest != 0 && (rest < 0) != (divisor < 0);
}

template <class Wide>
Wide floor_remainder(Wide a, Wide b) {
  const Wide rest = trunc_remainder(a, b);
  return rounds_differently(rest, b) ? rest + b : rest;
}

/// Python's `//`, which agrees with the remainder where floor(a / b) would not.
template <class Wide>
Wide floor_divide(Wide a, Wide b) {
  if (b == 0) {
    return a / b;
  }
  const Wide rest = std::fmod(a, b);
  const Wide quotient = (a - rest) / b - (rounds_differently(rest, b) ? 1 : 0);
  if (quotient == 0) {
    return std::copysign(Wide{0}, a / b);
  }
  const Wide whole = std::floor(quotient);
  return quotient - whole > 0.5 ? whole + 1 : whole;
}
inline Integer floor_divide(Integer a, Integer b) {
  return trunc_divide(a, b) - (rounds_differently(trunc_remainder(a, b), b) ? 1 : 0);
}
inline Unsigned floor_divide(Unsigned a, Unsigned b) {
  return a / b;
}

template <class Wide>
Wide power(Wide base, Wide exponent) {
  return exponent == Wide{0} ? Wide{1} : std::pow(base, exponent);
}
inline Complex power(Complex base, Complex exponent) {
  return exponent == 0.0 ? 1 : std::exp(times(exponent, std::log(base)));
}
inline Unsigned power(Unsigned base, Unsigned exponent) {
  Unsigned result = 1;
  for (; exponent != 0; exponent >>= 1) {
    result = (exponent & 1) != 0 ? result * base : result;
    base *= base;
  }
  return result;
}
inline Integer power(Integer base, Integer exponent) {
  if (exponent < 0 && base != 1 && base != -1) {
    return 0;
  }
  return static_cast<Integer>(power(static_cast<Unsigned>(base), static_cast<Unsigned>(exponent)));
}

inline Integer shift_left(Integer a, Integer count) {
  return count < 0 || count >= 64 ? 0 : a << count;
}
inline Integer shift_right(Integer a, Integer count) {
  return a >> (count < 0 || count >= 64 ? 63 : count);
}
inline Unsigned shift_right(Unsigned a, Unsigned count) {
  return count >= 64 ? 0 : a >> count;
}

template <class Wide>
bool is_nan(Wide a) {
  return std::isnan(std::real(a)) || std::isnan(std::imag(a));
}
template <class Wide>
bool is_infinite(Wide a) {
  return std::isinf(std::real(a)) || std::isinf(std::imag(a));
}

/// NaN wins, and a tie goes to `b`.
template <class Wide>
Wide lesser(Wide a, Wide b) {
  return a < b || std::isnan(a) ? a : b;
}
template <class Wide>
Wide greater(Wide a, Wide b) {
  return a > b || std::isnan(a) ? a : b;
}

template <class Wide>
Wide direction(Wide a) {
  return (a > 0 ? 1 : 0) - (a < 0 ? 1 : 0);
}
inline Complex direction(Complex z) {
  const Complex scaled = z / greater(std::abs(z.real()), std::abs(z.imag()));
  return z == 0.0 ? 0 : scaled / std::abs(scaled);
}

inline double phase(double a) {
  return std::isnan(a) ? a : (std::signbit(a) ? std::numbers::pi : 0);
}
inline double phase(Complex z) {
  return std::arg(z);
}

template <class Wide>
Wide conjugate(Wide a) {
  return a;
}
inline Complex conjugate(Complex z) {
  return std::conj(z);
}

// What the C library lacks for complex numbers.
using std::exp2, std::expm1, std::log1p, std::log2;

inline Complex exp2(Complex z) {
  return std::exp(z * std::numbers::ln2);
}
inline Complex log2(Complex z) {
  return std::log(z) / std::numbers::ln2;
}
inline Complex expm1(Complex z) {
  const double half_sine = std::sin(z.imag() / 2);
  const double small = std::expm1(z.real()) * std::cos(z.imag()) - 2 * half_sine * half_sine;
  return {std::abs(z.real()) < 1 ? small : std::exp(z).real() - 1, std::exp(z).imag()};
}
inline Complex log1p(Complex z) {
  const Complex sum = 1.0 + z;
  if (sum == 1.0) {
    return z;
  }
  // Near 0, the ratio makes up for what the sum rounded away.
  return std::abs(z) < 0.5 ? std::log(sum) * (z / (sum - 1.0)) : std::log(sum);
}

}  // namespace frit::runtime::eager::scalar
