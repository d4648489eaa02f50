#pragma once

#include <frit/tensor.h>

#include <cstdint>
#include <optional>

// Eager and compiled code draw the same numbers after the same `manual_seed`.
namespace frit {

/// Restarts the random numbers of the whole process.
void manual_seed(std::uint64_t seed);

/// Uniform in [0, 1).
Tensor rand(const Sizes& size, DType dtype = DType::f32,
            std::optional<Device> device = std::nullopt);
Tensor rand_like(const Tensor& input, std::optional<DType> dtype = std::nullopt);

/// Normal, with mean 0 and variance 1.
Tensor randn(const Sizes& size, DType dtype = DType::f32,
             std::optional<Device> device = std::nullopt);
Tensor randn_like(const Tensor& input, std::optional<DType> dtype = std::nullopt);

/// Uniform in [low, high).
Tensor randint(const Size& low, const Size& high, const Sizes& size, DType dtype = DType::i64,
               std::optional<Device> device = std::nullopt);
/// The numbers below `n`, in random order.
Tensor randperm(const Size& n, DType dtype = DType::i64,
                std::optional<Device> device = std::nullopt);

/// Draws positions in each row of `input`, with chances in proportion to its elements. Raises
/// unless they are finite, not negative and not all 0. Where two positions tie but for rounding,
/// eager and compiled code may choose differently.
Tensor multinomial(const Tensor& input, const Size& num_samples, bool replacement = false);

}  // namespace frit
