#pragma once

#include <frit/tensor.h>

#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

// Linear algebra, as in torch.linalg. The last two axes of a tensor are its matrices, and the
// others are a batch. Factorisations and solves take f32, f64, c64 and c128.
//
// A singular or indefinite matrix raises an error of kind `arithmetic`. The functions that end in
// `_ex` give LAPACK's `info` for each matrix instead, which is 0 if all went well.
namespace frit::linalg {

/// L such that input = L L^H, or U such that input = U^H U. Only that triangle is read.
Tensor cholesky(const Tensor& input, bool upper = false);
std::tuple<Tensor, Tensor> cholesky_ex(const Tensor& input, bool upper = false,
                                       bool check_errors = false);
/// L and U in one matrix, and the pivots, which count from 1.
std::tuple<Tensor, Tensor> lu_factor(const Tensor& A);
std::tuple<Tensor, Tensor, Tensor> lu_factor_ex(const Tensor& A, bool pivot = true,
                                                bool check_errors = false);
/// P, L and U such that A = P L U.
std::tuple<Tensor, Tensor, Tensor> lu(const Tensor& A);
/// L and D of a symmetric or Hermitian matrix in one, and the pivots, as LAPACK's sytrf gives them.
std::tuple<Tensor, Tensor> ldl_factor(const Tensor& input, bool hermitian = false);
std::tuple<Tensor, Tensor, Tensor> ldl_factor_ex(const Tensor& input, bool hermitian = false,
                                                 bool check_errors = false);
/// The mode is "reduced", "complete" or "r", for which Q is empty.
std::tuple<Tensor, Tensor> qr(const Tensor& A, std::string_view mode = "reduced");
/// The first columns of the Q that `geqrf` describes.
Tensor householder_product(const Tensor& input, const Tensor& tau);

/// The ascending eigenvalues of Hermitian matrices, and an eigenvector in each column. Only the
/// triangle "L" or "U" is read.
std::tuple<Tensor, Tensor> eigh(const Tensor& input, std::string_view UPLO = "L");
Tensor eigvalsh(const Tensor& input, std::string_view UPLO = "L");
/// Both results are complex, and in no particular order.
std::tuple<Tensor, Tensor> eig(const Tensor& input);
Tensor eigvals(const Tensor& input);
/// U, the descending singular values, and V^H.
std::tuple<Tensor, Tensor, Tensor> svd(const Tensor& A, bool full_matrices = true);
Tensor svdvals(const Tensor& A);
/// U with orthonormal columns and a positive-semidefinite H, such that A = U H.
std::tuple<Tensor, Tensor> polar(const Tensor& A);

/// X such that A X = B or, if not `left`, X A = B. B may be a vector, or one for each matrix.
Tensor solve(const Tensor& A, const Tensor& B, bool left = true);
std::tuple<Tensor, Tensor> solve_ex(const Tensor& A, const Tensor& B, bool left = true,
                                    bool check_errors = false);
/// Reads one triangle. A zero on its diagonal gives infinities, and no error.
Tensor solve_triangular(const Tensor& input, const Tensor& B, bool upper, bool left = true,
                        bool unitriangular = false);
/// Takes the results of `lu_factor`.
Tensor lu_solve(const Tensor& LU, const Tensor& pivots, const Tensor& B, bool left = true,
                bool adjoint = false);
/// Takes the results of `ldl_factor`.
Tensor ldl_solve(const Tensor& LD, const Tensor& pivots, const Tensor& B, bool hermitian = false);
Tensor inv(const Tensor& A);
std::tuple<Tensor, Tensor> inv_ex(const Tensor& A, bool check_errors = false);
Tensor det(const Tensor& A);
/// The determinant's sign, and the logarithm of its magnitude.
std::tuple<Tensor, Tensor> slogdet(const Tensor& A);
Tensor tensorinv(const Tensor& input, std::int64_t ind = 2);
Tensor tensorsolve(const Tensor& input, const Tensor& other, const Dims& dims = {});

/// Singular values of at most max(atol, rtol * largest) count as 0. With neither tolerance, rtol is
/// max(M, N) times the dtype's epsilon.
Tensor pinv(const Tensor& input, const std::optional<Scalar>& rtol = {}, bool hermitian = false,
            const std::optional<Scalar>& atol = {});
Tensor matrix_rank(const Tensor& input, const std::optional<Scalar>& atol = {},
                   bool hermitian = false, const std::optional<Scalar>& rtol = {});
/// The least-squares solution of least norm, its residuals, the rank and the singular values. The
/// driver says which of the last three are given; "gelsd" gives them all.
std::tuple<Tensor, Tensor, Tensor, Tensor> lstsq(const Tensor& input, const Tensor& b,
                                                 std::optional<double> rcond = {},
                                                 const std::optional<std::string>& driver = {});

/// A vector norm over one axis, or a matrix norm over two.
Tensor norm(const Tensor& input, std::optional<double> ord = {}, const Dims& dim = {},
            bool keepdim = false, std::optional<DType> dtype = {});
Tensor norm(const Tensor& input, std::string_view ord, const Dims& dim = {}, bool keepdim = false,
            std::optional<DType> dtype = {});
/// The order is 1, 2 or infinity, with either sign, or else "fro" or "nuc".
Tensor matrix_norm(const Tensor& input, double ord, const Dims& dim = {-2, -1},
                   bool keepdim = false, std::optional<DType> dtype = {});
Tensor matrix_norm(const Tensor& input, std::string_view ord = "fro", const Dims& dim = {-2, -1},
                   bool keepdim = false, std::optional<DType> dtype = {});
Tensor vector_norm(const Tensor& input, double ord = 2, const Dims& dim = {}, bool keepdim = false,
                   std::optional<DType> dtype = {});
Tensor cond(const Tensor& input, std::optional<double> p = {});
Tensor cond(const Tensor& input, std::string_view p);

Tensor matrix_exp(const Tensor& input);
/// The square root of positive-definite matrices, of which it reads the lower triangle.
Tensor matrix_sqrth(const Tensor& input);
Tensor matrix_power(const Tensor& input, std::int64_t n);
/// Multiplies a chain of matrices in the cheapest order.
Tensor multi_dot(const std::vector<Tensor>& tensors);
/// Conjugates `x`.
Tensor vecdot(const Tensor& x, const Tensor& y, const Dim& dim = -1);
Tensor cross(const Tensor& input, const Tensor& other, const Dim& dim = -1);
/// The powers of `x` from 0 to N - 1, along a new last axis.
Tensor vander(const Tensor& x, const std::optional<Size>& N = {});

}  // namespace frit::linalg
