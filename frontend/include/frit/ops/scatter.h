#pragma once

#include <frit/tensor.h>

#include <optional>
#include <string_view>
#include <vector>

// Ops that give a copy of their input in which chosen elements are replaced or combined. Those that
// end in an underscore write the input itself, and return it.
//
// Indices are i64 or i32. One out of range raises, as does a negative one unless noted. Values that
// meet at one element arrive in row-major order, so results are reproducible and the last one wins.
namespace frit {

/// For dim 1: result[i][index[i][j]] = src[i][j]. `reduce` may be "add" or "multiply".
Tensor scatter(const Tensor& input, const Dim& dim, const Tensor& index, const Operand& src,
               std::optional<std::string_view> reduce = {});
Tensor scatter_add(const Tensor& input, const Dim& dim, const Tensor& index, const Tensor& src);
/// `reduce` is "sum", "prod", "mean", "amax" or "amin". Without `include_self`, an element that
/// any value reaches is made of the values alone.
Tensor scatter_reduce(const Tensor& input, const Dim& dim, const Tensor& index, const Tensor& src,
                      std::string_view reduce, bool include_self = true);

/// Python's `input[indices] = values`, with the indices and `dims` of `index`. A mask compiles only
/// if it is the sole index.
Tensor index_put(const Tensor& input, const std::vector<Tensor>& indices, const Operand& values,
                 bool accumulate = false, const Dims& dims = {});

// These take a vector of indices, each of which chooses a whole slice.
Tensor index_copy(const Tensor& input, const Dim& dim, const Tensor& index, const Tensor& source);
Tensor index_add(const Tensor& input, const Dim& dim, const Tensor& index, const Tensor& source,
                 const std::optional<Scalar>& alpha = {});
/// Reduces as `scatter_reduce` does.
Tensor index_reduce(const Tensor& input, const Dim& dim, const Tensor& index, const Tensor& source,
                    std::string_view reduce, bool include_self = true);
/// Negative indices count from the end.
Tensor index_fill(const Tensor& input, const Dim& dim, const Tensor& index, const Operand& value);

/// Deals the elements of `source`, in order, to those where the mask is true. Raises if there are
/// too few.
Tensor masked_scatter(const Tensor& input, const Tensor& mask, const Tensor& source);

// These put `src` in the part of the input that `slice`, `select` or `diagonal` would view.
Tensor slice_scatter(const Tensor& input, const Tensor& src, const Dim& dim = 0,
                     const std::optional<Size>& start = {}, const std::optional<Size>& end = {},
                     const Size& step = 1);
Tensor select_scatter(const Tensor& input, const Tensor& src, const Dim& dim, const Size& index);
Tensor diagonal_scatter(const Tensor& input, const Tensor& src, const Size& offset = 0,
                        const Dim& dim1 = 0, const Dim& dim2 = 1);

/// The gradient of `embedding` for its weight. Row `padding_idx` stays zero.
Tensor embedding_dense_backward(const Tensor& grad_output, const Tensor& indices,
                                const Size& num_weights, const Size& padding_idx = -1,
                                bool scale_grad_by_freq = false);

Tensor scatter_(const Tensor& input, const Dim& dim, const Tensor& index, const Operand& src,
                std::optional<std::string_view> reduce = {});
Tensor scatter_add_(const Tensor& input, const Dim& dim, const Tensor& index, const Tensor& src);
Tensor scatter_reduce_(const Tensor& input, const Dim& dim, const Tensor& index, const Tensor& src,
                       std::string_view reduce, bool include_self = true);
Tensor index_put_(const Tensor& input, const std::vector<Tensor>& indices, const Operand& values,
                  bool accumulate = false, const Dims& dims = {});
Tensor index_copy_(const Tensor& input, const Dim& dim, const Tensor& index, const Tensor& source);
Tensor index_add_(const Tensor& input, const Dim& dim, const Tensor& index, const Tensor& source,
                  const std::optional<Scalar>& alpha = {});
Tensor index_reduce_(const Tensor& input, const Dim& dim, const Tensor& index, const Tensor& source,
                     std::string_view reduce, bool include_self = true);
Tensor index_fill_(const Tensor& input, const Dim& dim, const Tensor& index, const Operand& value);
Tensor masked_scatter_(const Tensor& input, const Tensor& mask, const Tensor& source);

}  // namespace frit
