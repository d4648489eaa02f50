#pragma once

#include <string>
#include <vector>

#include "ir/ops/call.h"

// What the rules of the Fourier transforms share with their decompositions.
namespace frit::ir {

/// A call of any of the transforms, from `fft_fft` to `fft_ihfftn`.
struct FourierTransform {
  /// Which side is real. Along the last of the axes, the other side then has only half its terms.
  enum class Real : std::uint8_t { neither, input, result };

  Axes axes;
  /// The length of the transform along each of the axes.
  Shape lengths;
  Real real = Real::neither;
  /// Whether the exponent is positive.
  bool is_inverse = false;
  /// The result is divided by this power of the product of the lengths: 0, 1/2 or 1.
  double scaling = 0;
};

FourierTransform fourier_transform_of(const Call<TensorType>& call);

/// The names of the ops that are such transforms.
std::vector<std::string> fourier_transform_names();

/// The parameters that `stft` and `istft` begin with, with their defaults filled in.
struct Framing {
  SymInt n_fft;
  SymInt hop_length;
  SymInt win_length;
};

Framing framing_of(const Call<TensorType>& call);

}  // namespace frit::ir
