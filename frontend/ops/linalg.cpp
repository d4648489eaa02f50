// The functions of frit::linalg whose rows have other names.

#include <frit/ops/linalg.h>

#include "frontend/dispatch/dispatch.h"

namespace frit {

using frontend::dispatch;

Tensor linalg::norm(const Tensor& input, std::string_view ord, const Dims& dim, bool keepdim,
                    std::optional<DType> dtype) {
  return dispatch("linalg_norm.named", input, ord, dim, keepdim, dtype);
}

Tensor linalg::matrix_norm(const Tensor& input, std::string_view ord, const Dims& dim, bool keepdim,
                           std::optional<DType> dtype) {
  return dispatch("linalg_matrix_norm.named", input, ord, dim, keepdim, dtype);
}

Tensor linalg::vector_norm(const Tensor& input, double ord, const Dims& dim, bool keepdim,
                           std::optional<DType> dtype) {
  return dispatch("vector_norm", input, ord, dim, keepdim, dtype);
}

Tensor linalg::cond(const Tensor& input, std::string_view p) {
  return dispatch("linalg_cond.named", input, p);
}

}  // namespace frit
