#include <frit/ops/indexing.h>

#include "frontend/dispatch/dispatch.h"

namespace frit {

using frontend::dispatch;

Tensor gather(const Tensor& input, const Dim& dim, const Tensor& index) {
  return dispatch("gather", input, dim, index);
}

Tensor index_select(const Tensor& input, const Dim& dim, const Tensor& index) {
  return dispatch("index_select", input, dim, index);
}

Tensor embedding(const Tensor& input, const Tensor& weight) {
  return dispatch("embedding", input, weight);
}

Tensor embedding_bag(const Tensor& input, const Tensor& weight,
                     const std::optional<Tensor>& offsets, std::string_view mode,
                     const std::optional<Tensor>& per_sample_weights, bool include_last_offset,
                     const std::optional<Size>& padding_idx) {
  return dispatch("embedding_bag", input, weight, offsets, mode, per_sample_weights,
                  include_last_offset, padding_idx);
}

Tensor take_along_dim(const Tensor& input, const Tensor& indices, const std::optional<Dim>& dim) {
  return dispatch("take_along_dim", input, indices, dim);
}

Tensor index(const Tensor& input, const std::vector<Tensor>& indices, const Dims& dims) {
  return dispatch("index", input, indices, dims);
}

Tensor searchsorted(const Tensor& sorted_sequence, const Operand& input, bool out_int32, bool right,
                    const std::optional<Tensor>& sorter) {
  return dispatch("searchsorted", sorted_sequence, input, out_int32, right, std::nullopt, sorter);
}

Tensor bucketize(const Operand& input, const Tensor& boundaries, bool out_int32, bool right) {
  return dispatch("bucketize", input, boundaries, out_int32, right);
}

Tensor nonzero(const Tensor& input) {
  return dispatch("nonzero", input);
}

Tensor masked_select(const Tensor& input, const Tensor& mask) {
  return dispatch("masked_select", input, mask);
}

}  // namespace frit
