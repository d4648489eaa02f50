#pragma once

#include <limits>
#include <numbers>
#include <span>

#include "codegen/math/polynomials.h"
#include "codegen/math/term.h"

// What the formulas of the transcendental functions have in common.
namespace frit::codegen::math {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
inline constexpr double log10_of_2 = std::numbers::ln2 * std::numbers::log10e;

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

/// `x` is a float, or the integer that holds its bits.
const Format& format_of(Term x);
const polynomials::Set& series_for(Term x);

/// The polynomial with these coefficients, from the constant term up.
Term horner(Term x, std::span<const double> coefficients);
/// x + x^3 P(x^2)
Term odd_series(Term x, std::span<const double> coefficients);

/// Negates `value` where the sign bit of `source` is set.
Term flip_sign(Term value, Term source);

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

Term power_of_two(Term biased_exponent);

}  // namespace frit::codegen::math
