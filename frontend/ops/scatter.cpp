#include <frit/ops/scatter.h>

#include "frontend/dispatch/dispatch.h"

namespace frit {

using frontend::dispatch;
using frontend::dispatch_in_place;

Tensor scatter(const Tensor& input, const Dim& dim, const Tensor& index, const Operand& src,
               std::optional<std::string_view> reduce) {
  return dispatch("scatter", input, dim, index, src, reduce);
}

Tensor scatter_add(const Tensor& input, const Dim& dim, const Tensor& index, const Tensor& src) {
  return dispatch("scatter_add", input, dim, index, src);
}

Tensor scatter_reduce(const Tensor& input, const Dim& dim, const Tensor& index, const Tensor& src,
                      std::string_view reduce, bool include_self) {
  return dispatch("scatter_reduce", input, dim, index, src, reduce, include_self);
}

Tensor index_put(const Tensor& input, const std::vector<Tensor>& indices, const Operand& values,
                 bool accumulate, const Dims& dims) {
  return dispatch("index_put", input, indices, values, accumulate, dims);
}

Tensor index_copy(const Tensor& input, const Dim& dim, const Tensor& index, const Tensor& source) {
  return dispatch("index_copy", input, dim, index, source);
}

Tensor index_add(const Tensor& input, const Dim& dim, const Tensor& index, const Tensor& source,
                 const std::optional<Scalar>& alpha) {
  return dispatch("index_add", input, dim, index, source, alpha);
}

Tensor index_reduce(const Tensor& input, const Dim& dim, const Tensor& index, const Tensor& source,
                    std::string_view reduce, bool include_self) {
  return dispatch("index_reduce", input, dim, index, source, reduce, include_self);
}

Tensor index_fill(const Tensor& input, const Dim& dim, const Tensor& index, const Operand& value) {
  return dispatch("index_fill", input, dim, index, value);
}

Tensor masked_scatter(const Tensor& input, const Tensor& mask, const Tensor& source) {
  return dispatch("masked_scatter", input, mask, source);
}

Tensor slice_scatter(const Tensor& input, const Tensor& src, const Dim& dim,
                     const std::optional<Size>& start, const std::optional<Size>& end,
                     const Size& step) {
  return dispatch("slice_scatter", input, src, dim, start, end, step);
}

Tensor select_scatter(const Tensor& input, const Tensor& src, const Dim& dim, const Size& index) {
  return dispatch("select_scatter", input, src, dim, index);
}

Tensor diagonal_scatter(const Tensor& input, const Tensor& src, const Size& offset, const Dim& dim1,
                        const Dim& dim2) {
  return dispatch("diagonal_scatter", input, src, offset, dim1, dim2);
}

Tensor embedding_dense_backward(const Tensor& grad_output, const Tensor& indices,
                                const Size& num_weights, const Size& padding_idx,
                                bool scale_grad_by_freq) {
  return dispatch("embedding_dense_backward", grad_output, indices, num_weights, padding_idx,
                  scale_grad_by_freq);
}

Tensor scatter_(const Tensor& input, const Dim& dim, const Tensor& index, const Operand& src,
                std::optional<std::string_view> reduce) {
  return dispatch_in_place("scatter", input, dim, index, src, reduce);
}

Tensor scatter_add_(const Tensor& input, const Dim& dim, const Tensor& index, const Tensor& src) {
  return dispatch_in_place("scatter_add", input, dim, index, src);
}

Tensor scatter_reduce_(const Tensor& input, const Dim& dim, const Tensor& index, const Tensor& src,
                       std::string_view reduce, bool include_self) {
  return dispatch_in_place("scatter_reduce", input, dim, index, src, reduce, include_self);
}

Tensor index_put_(const Tensor& input, const std::vector<Tensor>& indices, const Operand& values,
                  bool accumulate, const Dims& dims) {
  return dispatch_in_place("index_put", input, indices, values, accumulate, dims);
}

Tensor index_copy_(const Tensor& input, const Dim& dim, const Tensor& index, const Tensor& source) {
  return dispatch_in_place("index_copy", input, dim, index, source);
}

Tensor index_add_(const Tensor& input, const Dim& dim, const Tensor& index, const Tensor& source,
                  const std::optional<Scalar>& alpha) {
  return dispatch_in_place("index_add", input, dim, index, source, alpha);
}

Tensor index_reduce_(const Tensor& input, const Dim& dim, const Tensor& index, const Tensor& source,
                     std::string_view reduce, bool include_self) {
  return dispatch_in_place("index_reduce", input, dim, index, source, reduce, include_self);
}

Tensor index_fill_(const Tensor& input, const Dim& dim, const Tensor& index, const Operand& value) {
  return dispatch_in_place("index_fill", input, dim, index, value);
}

Tensor masked_scatter_(const Tensor& input, const Tensor& mask, const Tensor& source) {
  return dispatch_in_place("masked_scatter", input, mask, source);
}

}  // namespace frit
