#pragma once

#include <frit/tensor.h>

#include <cstdint>
#include <optional>

// Eager and compiled code draw the same numbers after the same `manual_seed`.
namespace frit {

/// Restarts the random numbers of the whole process.
void manual_seed(std::uint64_t seed);

/// Uniform in [0, 1).
Tensor rand(const Sizes& size, std::optional<DType> dtype = std::nullopt,
            std::optional<Device> device = std::nullopt);
Tensor rand_like(const Tensor& input, std::optional<DType> dtype = std::nullopt);

/// Normal, with mean 0 and variance 1.
Tensor randn(const Sizes& size, std::optional<DType> dtype = std::nullopt,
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

/// 1 with probability `p`, and otherwise 0, in the input's shape and dtype. With no `p`, the input
/// holds the probabilities.
Tensor bernoulli(const Tensor& input, const std::optional<Operand>& p = {});
/// At least one operand is a tensor. They broadcast.
Tensor normal(const Operand& mean, const Operand& std);

// These fill the input with draws, and return it.
/// In [low, high).
Tensor uniform_(const Tensor& input, double low = 0, double high = 1);
Tensor normal_(const Tensor& input, double mean = 0, double std = 1);
/// `mean` and `std` are those of the logarithm.
Tensor log_normal_(const Tensor& input, double mean = 1, double std = 2);
/// `lambd` is the rate.
Tensor exponential_(const Tensor& input, double lambd = 1);
Tensor cauchy_(const Tensor& input, double median = 0, double sigma = 1);
/// The number of trials up to the first success, if each succeeds with probability `p`.
Tensor geometric_(const Tensor& input, double p);

}  // namespace frit
