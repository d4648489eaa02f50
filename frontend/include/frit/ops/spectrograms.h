#pragma once

#include <frit/tensor.h>

#include <optional>
#include <string>

// Short-time Fourier transforms, and their windows.
namespace frit {

struct StftOptions {
  /// By default, n_fft / 4.
  std::optional<Size> hop_length = {};
  /// By default, n_fft. A shorter window lies in the middle of each frame.
  std::optional<Size> win_length = {};
  /// By default, ones.
  std::optional<Tensor> window = {};
  /// Pads the signal, so that frame k has its middle at k * hop_length.
  bool center = true;
  std::string pad_mode = "reflect";
  bool normalized = false;
  /// By default, a real signal gives only n_fft / 2 + 1 frequencies.
  std::optional<bool> onesided = {};
  bool return_complex = true;
};

/// From a signal [time] or [batch, time] to [..., frequencies, frames].
Tensor stft(const Tensor& input, const Size& n_fft, const StftOptions& options = {});

struct IstftOptions {
  std::optional<Size> hop_length = {};
  std::optional<Size> win_length = {};
  std::optional<Tensor> window = {};
  bool center = true;
  bool normalized = false;
  std::optional<bool> onesided = {};
  /// Cuts the signal to this length, or pads it with zeros.
  std::optional<Size> length = {};
  bool return_complex = false;
};

/// The inverse of `stft`. Raises if the windows leave a gap.
Tensor istft(const Tensor& input, const Size& n_fft, const IstftOptions& options = {});

Tensor hann_window(const Size& window_length, bool periodic = true, std::optional<DType> dtype = {},
                   std::optional<Device> device = {});
Tensor hamming_window(const Size& window_length, bool periodic = true, double alpha = 0.54,
                      double beta = 0.46, std::optional<DType> dtype = {},
                      std::optional<Device> device = {});

}  // namespace frit
