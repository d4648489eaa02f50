#pragma once

#include <frit/tensor.h>

#include <optional>
#include <string_view>

// Fourier transforms of any length, as in torch.fft. Each has a form for one axis, for two and for
// any number. The lengths `n` or `s` cut the input short, or pad it with zeros. `norm` names the
// direction that divides by the length, "backward" or "forward", or is "ortho".
namespace frit::fft {

/// The discrete Fourier transform.
Tensor fft(const Tensor& input, const std::optional<Size>& n = {}, const Dim& dim = -1,
           std::string_view norm = "backward");
Tensor fft2(const Tensor& input, const std::optional<Sizes>& s = {}, const Dims& dim = {-2, -1},
            std::string_view norm = "backward");
Tensor fftn(const Tensor& input, const std::optional<Sizes>& s = {}, const Dims& dim = {},
            std::string_view norm = "backward");

/// The inverse of `fft`.
Tensor ifft(const Tensor& input, const std::optional<Size>& n = {}, const Dim& dim = -1,
            std::string_view norm = "backward");
Tensor ifft2(const Tensor& input, const std::optional<Sizes>& s = {}, const Dims& dim = {-2, -1},
             std::string_view norm = "backward");
Tensor ifftn(const Tensor& input, const std::optional<Sizes>& s = {}, const Dims& dim = {},
             std::string_view norm = "backward");

/// Takes a real signal, and gives the first n / 2 + 1 terms of its spectrum.
Tensor rfft(const Tensor& input, const std::optional<Size>& n = {}, const Dim& dim = -1,
            std::string_view norm = "backward");
Tensor rfft2(const Tensor& input, const std::optional<Sizes>& s = {}, const Dims& dim = {-2, -1},
             std::string_view norm = "backward");
Tensor rfftn(const Tensor& input, const std::optional<Sizes>& s = {}, const Dims& dim = {},
             std::string_view norm = "backward");

/// The inverse of `rfft`. By default, n is even.
Tensor irfft(const Tensor& input, const std::optional<Size>& n = {}, const Dim& dim = -1,
             std::string_view norm = "backward");
Tensor irfft2(const Tensor& input, const std::optional<Sizes>& s = {}, const Dims& dim = {-2, -1},
              std::string_view norm = "backward");
Tensor irfftn(const Tensor& input, const std::optional<Sizes>& s = {}, const Dims& dim = {},
              std::string_view norm = "backward");

/// Takes the first half of a Hermitian signal, and gives its real spectrum.
Tensor hfft(const Tensor& input, const std::optional<Size>& n = {}, const Dim& dim = -1,
            std::string_view norm = "backward");
Tensor hfft2(const Tensor& input, const std::optional<Sizes>& s = {}, const Dims& dim = {-2, -1},
             std::string_view norm = "backward");
Tensor hfftn(const Tensor& input, const std::optional<Sizes>& s = {}, const Dims& dim = {},
             std::string_view norm = "backward");

/// The inverse of `hfft`.
Tensor ihfft(const Tensor& input, const std::optional<Size>& n = {}, const Dim& dim = -1,
             std::string_view norm = "backward");
Tensor ihfft2(const Tensor& input, const std::optional<Sizes>& s = {}, const Dims& dim = {-2, -1},
              std::string_view norm = "backward");
Tensor ihfftn(const Tensor& input, const std::optional<Sizes>& s = {}, const Dims& dim = {},
              std::string_view norm = "backward");

/// The frequency of each term of a spectrum, for samples that are `d` apart.
Tensor fftfreq(const Size& n, double d = 1, std::optional<DType> dtype = {},
               std::optional<Device> device = {});
Tensor rfftfreq(const Size& n, double d = 1, std::optional<DType> dtype = {},
                std::optional<Device> device = {});
/// Moves the frequency 0 to the middle, and back.
Tensor fftshift(const Tensor& input, const Dims& dim = {});
Tensor ifftshift(const Tensor& input, const Dims& dim = {});

}  // namespace frit::fft
