#include <frit/ops/norms.h>

#include "frontend/dispatch/dispatch.h"

namespace frit {

using frontend::dispatch;

Tensor softmax(const Tensor& input, const Dim& dim, std::optional<DType> dtype) {
  return dispatch("softmax", input, dim, dtype);
}

Tensor log_softmax(const Tensor& input, const Dim& dim, std::optional<DType> dtype) {
  return dispatch("log_softmax", input, dim, dtype);
}

Tensor layer_norm(const Tensor& input, const Sizes& normalized_shape,
                  const std::optional<Tensor>& weight, const std::optional<Tensor>& bias,
                  double eps) {
  return dispatch("layer_norm", input, normalized_shape, weight, bias, eps);
}

Tensor rms_norm(const Tensor& input, const Sizes& normalized_shape,
                const std::optional<Tensor>& weight, std::optional<double> eps) {
  return dispatch("rms_norm", input, normalized_shape, weight, eps);
}

Tensor group_norm(const Tensor& input, std::int64_t num_groups, const std::optional<Tensor>& weight,
                  const std::optional<Tensor>& bias, double eps) {
  return dispatch("group_norm", input, num_groups, weight, bias, eps);
}

Tensor normalize(const Tensor& input, double p, const Dims& dim, double eps) {
  return dispatch("normalize", input, p, dim, eps);
}

Tensor nll_loss(const Tensor& input, const Tensor& target, const LossOptions& options) {
  return dispatch("nll_loss", input, target, options.weight, options.ignore_index,
                  options.reduction);
}

Tensor cross_entropy(const Tensor& input, const Tensor& target, const LossOptions& options,
                     double label_smoothing) {
  return dispatch("cross_entropy", input, target, options.weight, options.ignore_index,
                  options.reduction, label_smoothing);
}

Tensor cdist(const Tensor& x1, const Tensor& x2, double p) {
  return dispatch("_cdist_forward", x1, x2, p);
}

Tensor pdist(const Tensor& input, double p) {
  return dispatch("_pdist_forward", input, p);
}

}  // namespace frit
