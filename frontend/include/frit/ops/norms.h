#pragma once

#include <frit/tensor.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// Softmax, the normalisation layers, and the losses over classes.
namespace frit {

/// A row that holds nothing but -inf gives NaN.
Tensor softmax(const Tensor& input, const Dim& dim, std::optional<DType> dtype = {});
Tensor log_softmax(const Tensor& input, const Dim& dim, std::optional<DType> dtype = {});

/// Normalises over the last axes, whose sizes are `normalized_shape`.
Tensor layer_norm(const Tensor& input, const Sizes& normalized_shape,
                  const std::optional<Tensor>& weight = {}, const std::optional<Tensor>& bias = {},
                  double eps = 1e-5);
/// By default `eps` is the machine epsilon of f64 for f64, and of f32 for the rest.
Tensor rms_norm(const Tensor& input, const Sizes& normalized_shape,
                const std::optional<Tensor>& weight = {}, std::optional<double> eps = {});
/// The input is [batch, channels, ...]; weight and bias are [channels].
Tensor group_norm(const Tensor& input, std::int64_t num_groups,
                  const std::optional<Tensor>& weight = {}, const std::optional<Tensor>& bias = {},
                  double eps = 1e-5);
/// Divides by the p-norm along `dim`, or by `eps` if that is larger.
Tensor normalize(const Tensor& input, double p = 2, const Dims& dim = 1, double eps = 1e-12);

struct LossOptions {
  /// One for each class.
  std::optional<Tensor> weight = {};
  std::int64_t ignore_index = -100;
  /// "none", "mean" or "sum".
  std::string reduction = "mean";
};

/// The input is [classes] or [batch, classes, ...], and the target holds class indices.
Tensor nll_loss(const Tensor& input, const Tensor& target, const LossOptions& options = {});
/// The target holds class indices, or probabilities in the input's shape.
Tensor cross_entropy(const Tensor& input, const Tensor& target, const LossOptions& options = {},
                     double label_smoothing = 0);
/// Both hold probabilities, and any outside [0, 1] raises. The weight broadcasts to them.
Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                            const std::optional<Tensor>& weight = {},
                            std::string_view reduction = "mean");

/// The p-norm distance from each row of `x1` to each row of `x2`. Leading axes broadcast.
Tensor cdist(const Tensor& x1, const Tensor& x2, double p = 2);
/// The same between rows i < j of one matrix, as a vector in row-major order.
Tensor pdist(const Tensor& input, double p = 2);

}  // namespace frit
