#pragma once

#include <frit/tensor.h>

// More of the functions of torch.special. Unless it says otherwise, each turns integers and bools
// into f32. All compute in f64, and round once.
namespace frit {

Tensor bessel_j0(const Tensor& input);
Tensor bessel_j1(const Tensor& input);
Tensor bessel_y0(const Tensor& input);
Tensor bessel_y1(const Tensor& input);
Tensor modified_bessel_k0(const Tensor& input);
Tensor modified_bessel_k1(const Tensor& input);
// These two are scaled by exp(input).
Tensor scaled_modified_bessel_k0(const Tensor& input);
Tensor scaled_modified_bessel_k1(const Tensor& input);
/// sin(input) / input
Tensor spherical_bessel_j0(const Tensor& input);
Tensor airy_ai(const Tensor& input);

/// Hurwitz's zeta: the sum of pow(k + other, -input) over k from 0.
Tensor zeta(const Operand& input, const Operand& other);
/// The regularised lower incomplete gamma function of the shape `input`, at `other`. It takes only
/// floats.
Tensor igamma(const Tensor& input, const Tensor& other);
/// 1 - igamma(input, other)
Tensor igammac(const Tensor& input, const Tensor& other);

// Orthogonal polynomials of degree `n`, which is rounded toward zero. A negative degree gives 0.
Tensor chebyshev_polynomial_t(const Operand& input, const Operand& n);
Tensor chebyshev_polynomial_u(const Operand& input, const Operand& n);
Tensor chebyshev_polynomial_v(const Operand& input, const Operand& n);
Tensor chebyshev_polynomial_w(const Operand& input, const Operand& n);
Tensor shifted_chebyshev_polynomial_t(const Operand& input, const Operand& n);
Tensor shifted_chebyshev_polynomial_u(const Operand& input, const Operand& n);
Tensor shifted_chebyshev_polynomial_v(const Operand& input, const Operand& n);
Tensor shifted_chebyshev_polynomial_w(const Operand& input, const Operand& n);
Tensor hermite_polynomial_h(const Operand& input, const Operand& n);
Tensor hermite_polynomial_he(const Operand& input, const Operand& n);
Tensor laguerre_polynomial_l(const Operand& input, const Operand& n);
Tensor legendre_polynomial_p(const Operand& input, const Operand& n);

// These take and give integers.
Tensor gcd(const Operand& input, const Operand& other);
Tensor lcm(const Operand& input, const Operand& other);

}  // namespace frit
