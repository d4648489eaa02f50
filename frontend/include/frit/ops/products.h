#pragma once

#include <frit/tensor.h>

#include <optional>

// Matrix products and attention. Except in `outer`, the operands have one dtype.
namespace frit {

/// Batch axes broadcast. A vector is a row on the left and a column on the right.
Tensor matmul(const Tensor& input, const Tensor& other);
Tensor dot(const Tensor& input, const Tensor& tensor);
Tensor mm(const Tensor& input, const Tensor& mat2);
Tensor bmm(const Tensor& input, const Tensor& mat2);
/// beta * input + alpha * mm(mat1, mat2). A term whose factor is 0 is not read.
Tensor addmm(const Tensor& input, const Tensor& mat1, const Tensor& mat2, double beta = 1,
             double alpha = 1);
/// A matmul for each group, such as the tokens of each expert. `offs` says where each group ends in
/// the rows of [M, K] by [groups, K, N], in the columns of [groups, M, K] by [K, N], or along the K
/// of two matrices, which give [groups, M, N]. Rows and columns past the last group are zeros.
Tensor grouped_mm(const Tensor& mat_a, const Tensor& mat_b, const std::optional<Tensor>& offs = {});
/// The weight is [outputs, inputs].
Tensor linear(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias = {});
Tensor outer(const Tensor& input, const Tensor& vec2);

struct AttentionOptions {
  /// Added to the scores or, if bool, true where a query may attend. It broadcasts to the scores.
  std::optional<Tensor> attn_mask = {};
  /// Query i attends to keys 0 to i.
  bool is_causal = false;
  /// By default, one over the square root of the query's last size.
  std::optional<double> scale = {};
  /// Keys and values may have fewer heads, on axis -3. Consecutive query heads then share one.
  bool enable_gqa = false;
  /// The probability with which each weight is dropped.
  double dropout_p = 0;
};

/// The operands are [..., length, width]. A query that may attend to nothing gives zeros.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

}  // namespace frit
