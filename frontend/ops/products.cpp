#include <frit/ops/products.h>

#include "frontend/dispatch/dispatch.h"

namespace frit {

using frontend::dispatch;

Tensor matmul(const Tensor& input, const Tensor& other) {
  return dispatch("matmul", input, other);
}

Tensor dot(const Tensor& input, const Tensor& tensor) {
  return dispatch("dot", input, tensor);
}

Tensor mm(const Tensor& input, const Tensor& mat2) {
  return dispatch("mm", input, mat2);
}

Tensor bmm(const Tensor& input, const Tensor& mat2) {
  return dispatch("bmm", input, mat2);
}

Tensor addmm(const Tensor& input, const Tensor& mat1, const Tensor& mat2, double beta,
             double alpha) {
  return dispatch("addmm", input, mat1, mat2, beta, alpha);
}

Tensor linear(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias) {
  return dispatch("linear", input, weight, bias);
}

Tensor outer(const Tensor& input, const Tensor& vec2) {
  return dispatch("outer", input, vec2);
}

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  const bool drops = options.dropout_p != 0;
  return dispatch(drops ? "attention_with_dropout" : "scaled_dot_product_attention", query, key,
                  value, options.attn_mask, options.dropout_p, options.is_causal, options.scale,
                  options.enable_gqa);
}

}  // namespace frit
