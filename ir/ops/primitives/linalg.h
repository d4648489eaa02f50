#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/ops/primitives/primitives.h"

// The library calls of linear algebra and Fourier transforms. They take and give each complex
// tensor as two real ones, its *parts*, so `split_complex` leaves them as they are. A real tensor
// has one part. Floats are f32 or f64, and all operands have the same batch axes.
namespace frit::ir::prim {

/// What prim.linalg computes from M x N matrices, where K = min(M, N). `info` is an i32 for each
/// matrix, which is 0 unless the computation failed.
enum class Method : std::uint8_t {
  /// L and info, from the lower triangle. info is the order of a minor that is not positive.
  cholesky,
  /// L and U in one matrix, i32 pivots [K] that count from 1, and info: the first zero on U's
  /// diagonal, from 1.
  lu,
  /// From a row of pivots [1, N], the i64 order [N] in which they leave the rows, and its inverse.
  permutation,
  /// R with the Householder vectors below it, and their factors tau [K].
  geqrf,
  qr,           ///< Q [M, K] and R [K, N].
  qr_complete,  ///< Q [M, M] and R [M, N].
  /// Ascending real eigenvalues, eigenvectors and info, from the lower triangle.
  eigh,
  eigvalsh,  ///< The same without the vectors.
  /// Complex eigenvalues, complex eigenvectors of norm 1, and info.
  eig,
  eigvals,   ///< The same without the vectors.
  svd,       ///< U [M, K], descending real singular values [K], V^H [K, N] and info.
  svd_full,  ///< The same, with U [M, M] and V^H [N, N].
  svdvals,   ///< The singular values and info.
  exp,       ///< The matrix exponential.
  /// Bunch and Kaufman's L and D in one matrix, i32 pivots [N] and info, as LAPACK's sytrf gives
  /// them for the lower triangle.
  ldl,
  ldl_hermitian,  ///< The same for L D L^H.
  /// From the augmented matrix [LD | pivots | B], the solution and info, which is 1 if `ldl` cannot
  /// have given those pivots.
  ldl_solve,
  ldl_solve_hermitian,
};

std::string_view name_of(Method method);
Method method_named(std::string_view name);

/// The results of a method, each whole and not in parts.
std::vector<TensorType> results_of(Method method, const TensorType& matrices);

/// A factorisation, or another function of each matrix.
template <class T>
struct Linalg {
  static constexpr Kind kind = Kind::linalg;
  std::vector<T> parts;
  /// The name of a `Method`.
  std::string method;
  auto fields() const { return std::tie(parts, method); }
};

/// X [N, K] such that matrix [N, N] times X is `right`.
template <class T>
struct Solve {
  static constexpr Kind kind = Kind::solve;
  std::vector<T> matrix;
  std::vector<T> right;
  /// If set, only the lower or the upper triangle is read. Otherwise there is a last result, which
  /// is the info of the matrix's LU factorisation.
  bool is_triangular = false;
  bool is_upper = false;
  /// The triangle's diagonal is taken for ones, and not read.
  bool has_unit_diagonal = false;
  /// Only for a general matrix: solves with its transpose, but factors the matrix itself. A
  /// backward pass can then share the factors of its forward pass.
  bool is_transposed = false;
  auto fields() const {
    return std::tie(matrix, right, is_triangular, is_upper, has_unit_diagonal, is_transposed);
  }
};

/// The discrete Fourier transform along the last axis, without scaling. `length` is at least 1.
template <class T>
struct Fft {
  static constexpr Kind kind = Kind::fft;
  std::vector<T> parts;
  SymInt length;
  bool is_inverse = false;
  /// The signal is real, and the spectrum has only its first length / 2 + 1 terms. The inverse
  /// ignores the imaginary parts that symmetry requires to be 0.
  bool is_real = false;
  auto fields() const { return std::tie(parts, length, is_inverse, is_real); }
};

}  // namespace frit::ir::prim
