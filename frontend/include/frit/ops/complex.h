#pragma once

#include <frit/tensor.h>

// Ops that make complex numbers and take them apart.
namespace frit {

/// Both parts are f32, or both f64.
Tensor complex(const Tensor& real, const Tensor& imag);
Tensor polar(const Tensor& abs, const Tensor& angle);

/// A copy of a complex input, and a view of any other.
Tensor conj(const Tensor& input);
/// In radians, from -pi to pi.
Tensor angle(const Tensor& input);
/// input / abs(input), or 0.
Tensor sgn(const Tensor& input);

// These are views.
Tensor real(const Tensor& input);
Tensor imag(const Tensor& input);
/// Adds a last axis that holds the two parts.
Tensor view_as_real(const Tensor& input);
/// The last axis has size 2 and stride 1, and the other strides are even.
Tensor view_as_complex(const Tensor& input);

}  // namespace frit
