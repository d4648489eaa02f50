// Written by tools/fit_polynomials.py. Coefficients start with the constant term.
#pragma once

#include <array>

namespace frit::codegen::polynomials {

/// e^x = 1 + x P(x), to a relative error of 9.2e-08.
inline constexpr std::array exp = {0.9999997, 0.4999915, 0.16667648, 0.041897878, 0.008289745};

/// e^x - 1 = x + x^2 P(x), to a relative error of 1.4e-08.
inline constexpr std::array expm1 = {0.49999997, 0.16666546, 0.041667435, 0.008366259,
                                     0.0013870646};

/// 2^x = 1 + x P(x), to a relative error of 9.3e-08.
inline constexpr std::array exp2 = {0.693147, 0.24022247, 0.055507112, 0.009671294, 0.0013269407};

/// 2^x = P(x), to a relative error of 1.9e-09.
inline constexpr std::array wide_exp2 = {
    1.0000000005541663,   0.693147205737265,     0.2402264689063244,    0.055503287769692745,
    0.009618488957358428, 0.0013399931217938376, 0.00015345811929816302};

/// 2^x - 1 = 2x / (P(x^2) - x), to a relative error of 1.3e-08.
inline constexpr std::array exp2_ratio = {2.88539, 0.11552542, -0.0009259844};

/// sinh(x) = x + x^3 P(x^2), to a relative error of 1.3e-08.
inline constexpr std::array sinh = {0.16666543, 0.00836654};

/// cosh(x) = 1 + x^2 P(x^2), to a relative error of 9.6e-11.
inline constexpr std::array cosh = {0.5, 0.04166646, 0.0013935452};

/// tanh(x) = x + x^3 P(x^2), to a relative error of 5.5e-08.
inline constexpr std::array tanh = {-0.3333127, 0.13110475};

/// log(1 + x) = x + x^2 P(x), to a relative error of 3.0e-08.
inline constexpr std::array log1p = {-0.4999999,  0.33333945, -0.25001776, 0.1996224,
                                     -0.16570312, 0.14916353, -0.14307742, 0.08738832};

/// log2((1 + x) / (1 - x)) = x P(x^2), to a relative error of 4.2e-12.
inline constexpr std::array wide_log2 = {2.8853900817900904, 0.9617966733279808, 0.577083588115048,
                                         0.41167251010728767, 0.34073426101544796};

/// sin(x) = x + x^3 P(x^2), to a relative error of 6.3e-09.
inline constexpr std::array sin = {-0.1666666, 0.008333068, -0.00019809666, 2.6057842e-06};

/// tan(x) = x + x^3 P(x^2), to a relative error of 1.5e-09.
inline constexpr std::array tan = {0.33333352,  0.13332577,    0.054069918, 0.0212294,
                                   0.010975516, -9.104614e-05, 0.0044669854};

/// asin(x) = x + x^3 P(x^2), to a relative error of 4.9e-09.
inline constexpr std::array asin = {0.16666752, 0.074953094, 0.04546915, 0.024184778, 0.042158306};

/// atan(x) = x + x^3 P(x^2), to a relative error of 1.7e-08.
inline constexpr std::array atan = {-0.33333153,  0.19993769,  -0.14211024, 0.10665893,
                                    -0.075519934, 0.043209426, -0.01636652, 0.0029203598};

/// erf(x) = 1 - 2^(x P(x)), to a relative error of 3.7e-08.
inline constexpr std::array erf = {-1.627907,    -0.9184447,    -0.14832158,  0.027852291,
                                   -0.000265271, -0.0018280261, 0.0005572966, -5.9745227e-05};

/// erfc(x) = e^(-x^2) t P(t), with t = 1 / (2.5 + x), to a relative error of 9.0e-09.
inline constexpr std::array wide_erfc = {0.5642591889031501, 1.406345431413802,  3.3498558526568285,
                                         5.162354528875715,  25.86662599796923,  -66.14351125456926,
                                         324.23538703665434, -742.5365116545061, 735.5569880850062,
                                         -273.1017599729075};

}  // namespace frit::codegen::polynomials
