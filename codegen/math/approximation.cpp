#include "codegen/math/approximation.h"

namespace frit::codegen::math {
namespace {

using std::numbers::ln2;
using std::numbers::pi;

constexpr double f32_low_part(double value) {
  return value - static_cast<float>(value);
}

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

}  // namespace

const Format& format_of(Term x) {
  return size_of(x.dtype()) == 4 ? f32_format : f64_format;
}

const polynomials::Set& series_for(Term x) {
  return format_of(x).series;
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

Term odd_series(Term x, std::span<const double> coefficients) {
  const Term square = x * x;
  return fma(x * square, horner(square, coefficients), x);
}

Term flip_sign(Term value, Term source) {
  return from_bits(bits_of(value) ^ (bits_of(source) & bits_of(source.constant(-0.0))));
}

Term power_of_two(Term biased_exponent) {
  return from_bits(biased_exponent << format_of(biased_exponent).fraction_bits);
}

}  // namespace frit::codegen::math
