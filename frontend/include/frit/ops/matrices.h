#pragma once

#include <frit/tensor.h>

#include <string_view>
#include <tuple>
#include <vector>

// The linear algebra that PyTorch keeps outside torch.linalg.
namespace frit {

/// `einsum("bij,jk->bik", {a, b})`. Operands are multiplied in the order that takes least work.
Tensor einsum(std::string_view equation, const std::vector<Tensor>& tensors);
/// Sums over these pairs of axes.
Tensor tensordot(const Tensor& input, const Tensor& other, const Dims& dims_self,
                 const Dims& dims_other);
Tensor kron(const Tensor& input, const Tensor& other);
Tensor trace(const Tensor& input);
/// NaN where a real determinant is negative.
Tensor logdet(const Tensor& input);

/// X such that A X = input, where `input2` is A's Cholesky factor.
Tensor cholesky_solve(const Tensor& input, const Tensor& input2, bool upper = false);
/// The inverse of the matrix whose Cholesky factor is the input.
Tensor cholesky_inverse(const Tensor& input, bool upper = false);
/// P, L and U, from the results of `linalg::lu_factor`.
std::tuple<Tensor, Tensor, Tensor> lu_unpack(const Tensor& LU_data, const Tensor& LU_pivots,
                                             bool unpack_data = true, bool unpack_pivots = true);
/// A QR factorisation as LAPACK stores it: R with Householder vectors below it, and their factors.
std::tuple<Tensor, Tensor> geqrf(const Tensor& input);
/// Multiplies `input3` by the Q that the two results of `geqrf` describe.
Tensor ormqr(const Tensor& input, const Tensor& input2, const Tensor& input3, bool left = true,
             bool transpose = false);

}  // namespace frit
