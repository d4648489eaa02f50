// What LAPACK calls. The linker sends its calls of the costly BLAS routines here (see
// cmake/package/RuntimeSources.cmake), where the large ones go to frit's microkernel, threads and
// vectors, and the rest to the reference BLAS.

#include <cmath>
#include <limits>
#include <string_view>
#include <utility>

#include "runtime/cpu/linalg/blas.h"
#include "runtime/cpu/linalg/lapack.h"
#include "runtime/cpu/linalg/matrix_vector.h"

namespace frit::runtime::linalg {
namespace {

/// Fortran's routines have no parameter through which these could be passed.
thread_local constinit LinalgResources resources;

/// A flag is the first letter of a word, in either case.
bool is(char flag, char letter) {
  return (flag | ' ') == (letter | ' ');
}

/// A part of op(A), which has these sizes.
template <class T>
Matrix<RealOf<T>> operand(char op, const T* a, int rows, int columns, int stride, int part = 0) {
  return is(op, 'N') ? column_major(a, rows, columns, stride, part)
                     : column_major(a, columns, rows, stride, part).transposed();
}

/// A factor of 0 discards what was there, which may be uninitialised.
template <class T>
void scale(T* elements, int64_t rows, int64_t columns, int64_t stride, T factor) {
  for (int64_t column = 0; column < columns && factor != T(1); ++column) {
    for (T& element : std::span(elements + (column * stride), rows)) {
      element = factor == T() ? T() : element * factor;
    }
  }
}

/// As `add_product`, for a column-major result. The microkernel wants dense rows, so this computes
/// the transpose.
template <class Real>
void add_to_columns(Matrix<Real> result, Real factor, Matrix<Real> left, Matrix<Real> right,
                    Triangle of_transpose = Triangle::both) {
  add_product(result.transposed(), factor, right.transposed(), left.transposed(), of_transpose,
              resources);
}

// Each of these returns whether it has done the work.

template <class T>
bool gemm(char op_a, char op_b, int m, int n, int k, T alpha, const T* a, int lda, const T* b,
          int ldb, T beta, T* c, int ldc) {
  if (!suits_microkernel(resources, m, n, k) || std::imag(alpha) != 0 || std::real(alpha) == 0) {
    return false;
  }
  scale(c, m, n, ldc, beta);
  // A complex product is four real ones.
  constexpr int parts = is_complex<T> ? 2 : 1;
  for (int of_a = 0; of_a < parts; ++of_a) {
    for (int of_b = 0; of_b < parts; ++of_b) {
      const int flips = (of_a & of_b) + (is(op_a, 'C') ? of_a : 0) + (is(op_b, 'C') ? of_b : 0);
      add_to_columns(column_major(c, m, n, ldc, of_a ^ of_b),
                     flips % 2 == 0 ? std::real(alpha) : -std::real(alpha),
                     operand(op_a, a, m, k, lda, of_a), operand(op_b, b, k, n, ldb, of_b));
    }
  }
  return true;
}

/// Adds alpha * op(A) * op(B)^T to a triangle of C.
template <class Real>
bool update_triangle(char uplo, char op, int n, int k, Real alpha, const Real* a, int lda,
                     const Real* b, int ldb, Real beta, Real* c, int ldc) {
  if (!suits_microkernel(resources, n, n, k) || beta != 1) {
    return false;
  }
  add_to_columns(column_major(c, n, n, ldc), alpha, operand(op, a, n, k, lda),
                 operand(op, b, n, k, ldb).transposed(),
                 is(uplo, 'L') ? Triangle::upper : Triangle::lower);
  return true;
}

template <class Real>
bool trsm(char side, char uplo, char op, char diagonal, int m, int n, Real alpha, const Real* a,
          int lda, Real* b, int ldb) {
  const bool is_left = is(side, 'L');
  const int size = is_left ? m : n;
  if (!suits_microkernel(resources, m, n, size) || alpha != 1) {
    return false;
  }
  // X * A = B is A^T * X^T = B^T.
  const bool transposes = is_left != is(op, 'N');
  const Matrix<Real> matrix = operand(transposes ? 'T' : 'N', a, size, size, lda);
  const Matrix<Real> right = operand(is_left ? 'N' : 'T', b, size, is_left ? n : m, ldb);
  const Triangle triangle = is(uplo, 'L') != transposes ? Triangle::lower : Triangle::upper;
  substitute(matrix, triangle, is(diagonal, 'U'), right, right, resources);
  return true;
}

/// Columns shorter than this gain nothing from vectors.
constexpr int shortest_column = 8;

/// B = B * op(A) for a triangular A, which is how a block of reflections is applied. Each column
/// is finished before the columns that it reads are changed.
template <class Real>
bool trmm(char side, char uplo, char op, char diagonal, int m, int n, Real alpha, const Real* a,
          int64_t lda, Real* b, int64_t ldb) {
  if (!is(side, 'R') || m < shortest_column || alpha != 1) {
    return false;
  }
  const bool is_upper = is(uplo, 'U') == is(op, 'N');
  const auto [row_step, column_step] = is(op, 'N') ? std::array{1L, lda} : std::array{lda, 1L};
  for (int done = 0; done < n; ++done) {
    const int column = is_upper ? n - 1 - done : done;
    const int first = is_upper ? 0 : column + 1;
    const Spaced<const Real> factors{a + (column * column_step), row_step};
    scale(b + (column * ldb), m, 1, ldb, is(diagonal, 'U') ? 1 : factors[column]);
    MatrixVector<Real>::add_product(b + (column * ldb), 1,
                                    {b + (first * ldb), m, n - 1 - done, ldb},
                                    {&factors[first], row_step});
  }
  return true;
}

template <class Real>
bool gemv(char op, int m, int n, Real alpha, const Real* a, int lda, const Real* x, int x_step,
          Real beta, Real* y, int y_step) {
  const bool is_plain = is(op, 'N');
  if (m < shortest_column || n == 0 || std::min(x_step, y_step) < 1 ||
      (is_plain ? y_step : x_step) != 1) {
    return false;
  }
  if (is_plain) {
    scale(y, m, 1, m, beta);
    MatrixVector<Real>::add_product(y, alpha, {a, m, n, lda}, {x, x_step});
  } else {
    scale(y, 1, n, y_step, beta);
    MatrixVector<Real>::add_transposed_product({y, y_step}, alpha, {a, m, n, lda}, x);
  }
  return true;
}

template <class Real>
bool symv(char uplo, int n, Real alpha, const Real* a, int lda, const Real* x, int x_step,
          Real beta, Real* y, int y_step) {
  if (n < shortest_column || !is(uplo, 'L') || x_step != 1 || y_step != 1) {
    return false;
  }
  scale(y, n, 1, n, beta);
  MatrixVector<Real>::add_symmetric_product(y, alpha, {a, n, n, lda}, x);
  return true;
}

template <class Real>
bool ger(int m, int n, Real alpha, const Real* x, int x_step, const Real* y, int y_step, Real* a,
         int lda) {
  if (m < shortest_column || x_step != 1 || y_step < 1 || alpha == 0) {
    return false;
  }
  MatrixVector<Real>::add_outer({a, m, n, lda}, alpha, x, {y, y_step});
  return true;
}

template <class Real>
bool syr2(char uplo, int n, Real alpha, const Real* x, int x_step, const Real* y, int y_step,
          Real* a, int lda) {
  if (n < shortest_column || !is(uplo, 'L') || x_step != 1 || y_step != 1) {
    return false;
  }
  MatrixVector<Real>::add_symmetric_outer({a, n, n, lda}, alpha, x, y);
  return true;
}

/// The reference scales the elements, which matters only if their squares overflow or underflow.
template <class Real>
Real norm(int n, const Real* x, int step, Nrm2<Real>* reference) {
  using Limits = std::numeric_limits<Real>;
  const Real sum = n >= shortest_column && step == 1 ? MatrixVector<Real>::dot(x, x, n) : 0;
  const bool is_safe = sum > n * Limits::min() / Limits::epsilon() && sum <= Limits::max();
  return is_safe && n > 0 ? std::sqrt(sum) : reference(n, x, step);
}

}  // namespace

BlasScope::BlasScope(LinalgResources given) : former_(std::exchange(resources, given)) {}

BlasScope::~BlasScope() {
  resources = former_;
}

// The linker knows these by name, so each must be spelled out for each element type.

#define FRIT_WRAP(Type, name, condition, parameters, ...) \
  extern "C" Type __real_##name;                          \
  extern "C" void __wrap_##name parameters {              \
    if (!(condition)) {                                   \
      __real_##name(__VA_ARGS__);                         \
    }                                                     \
  }

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types.
#define FRIT_WRAP_GEMM(T, name)                                                              \
  FRIT_WRAP(Gemm<T>, name, gemm(op_a, op_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc),   \
            (Flag op_a, Flag op_b, Int m, Int n, Int k, const T& alpha, const T* a, Int lda, \
             const T* b, Int ldb, const T& beta, T* c, Int ldc, Length, Length),             \
            op_a, op_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, 1, 1)

#define FRIT_WRAP_REAL(T, prefix)                                                                  \
  FRIT_WRAP_GEMM(T, prefix##gemm_)                                                                 \
  FRIT_WRAP(Gemv<T>, prefix##gemv_, gemv(op, m, n, alpha, a, lda, x, x_step, beta, y, y_step),     \
            (Flag op, Int m, Int n, const T& alpha, const T* a, Int lda, const T* x, Int x_step,   \
             const T& beta, T* y, Int y_step, Length),                                             \
            op, m, n, alpha, a, lda, x, x_step, beta, y, y_step, 1)                                \
  FRIT_WRAP(Symv<T>, prefix##symv_, symv(uplo, n, alpha, a, lda, x, x_step, beta, y, y_step),      \
            (Flag uplo, Int n, const T& alpha, const T* a, Int lda, const T* x, Int x_step,        \
             const T& beta, T* y, Int y_step, Length),                                             \
            uplo, n, alpha, a, lda, x, x_step, beta, y, y_step, 1)                                 \
  FRIT_WRAP(Syrk<T>, prefix##syrk_,                                                                \
            update_triangle(uplo, op, n, k, alpha, a, lda, a, lda, beta, c, ldc),                  \
            (Flag uplo, Flag op, Int n, Int k, const T& alpha, const T* a, Int lda, const T& beta, \
             T* c, Int ldc, Length, Length),                                                       \
            uplo, op, n, k, alpha, a, lda, beta, c, ldc, 1, 1)                                     \
  FRIT_WRAP(Syr2k<T>, prefix##syr2k_,                                                              \
            update_triangle(uplo, op, n, k, alpha, a, lda, b, ldb, beta, c, ldc) &&                \
                update_triangle(uplo, op, n, k, alpha, b, ldb, a, lda, beta, c, ldc),              \
            (Flag uplo, Flag op, Int n, Int k, const T& alpha, const T* a, Int lda, const T* b,    \
             Int ldb, const T& beta, T* c, Int ldc, Length, Length),                               \
            uplo, op, n, k, alpha, a, lda, b, ldb, beta, c, ldc, 1, 1)                             \
  FRIT_WRAP(Trsm<T>, prefix##trsm_, trsm(side, uplo, op, diagonal, m, n, alpha, a, lda, b, ldb),   \
            (Flag side, Flag uplo, Flag op, Flag diagonal, Int m, Int n, const T& alpha,           \
             const T* a, Int lda, T* b, Int ldb, Length, Length, Length, Length),                  \
            side, uplo, op, diagonal, m, n, alpha, a, lda, b, ldb, 1, 1, 1, 1)                     \
  FRIT_WRAP(Trsm<T>, prefix##trmm_, trmm(side, uplo, op, diagonal, m, n, alpha, a, lda, b, ldb),   \
            (Flag side, Flag uplo, Flag op, Flag diagonal, Int m, Int n, const T& alpha,           \
             const T* a, Int lda, T* b, Int ldb, Length, Length, Length, Length),                  \
            side, uplo, op, diagonal, m, n, alpha, a, lda, b, ldb, 1, 1, 1, 1)                     \
  FRIT_WRAP(Ger<T>, prefix##ger_, ger(m, n, alpha, x, x_step, y, y_step, a, lda),                  \
            (Int m, Int n, const T& alpha, const T* x, Int x_step, const T* y, Int y_step, T* a,   \
             Int lda),                                                                             \
            m, n, alpha, x, x_step, y, y_step, a, lda)                                             \
  FRIT_WRAP(Syr2<T>, prefix##syr2_, syr2(uplo, n, alpha, x, x_step, y, y_step, a, lda),            \
            (Flag uplo, Int n, const T& alpha, const T* x, Int x_step, const T* y, Int y_step,     \
             T* a, Int lda, Length),                                                               \
            uplo, n, alpha, x, x_step, y, y_step, a, lda, 1)                                       \
  extern "C" Nrm2<T> __real_##prefix##nrm2_;                                                       \
  extern "C" T __wrap_##prefix##nrm2_(Int n, const T* x, Int step) {                               \
    return norm(n, x, step, __real_##prefix##nrm2_);                                               \
  }
// NOLINTEND(bugprone-macro-parentheses)

FRIT_WRAP_REAL(float, s)
FRIT_WRAP_REAL(double, d)
FRIT_WRAP_GEMM(C64, cgemm_)
FRIT_WRAP_GEMM(C128, zgemm_)

/// LAPACK's own version of this ends the process.
extern "C" void xerbla_(const char* name, Int parameter, Length length) {
  fail(Error::Kind::arithmetic, "linalg: LAPACK's {} refused its argument {}",
       std::string_view(name, length), parameter);
}

/// Fortran's `left // right`, which is all that LAPACK needs of Fortran's runtime library.
extern "C" void _gfortran_concat_string(Length length, char* result, Length left_length,
                                        const char* left, Length right_length, const char* right) {
  for (Length index = 0; index < length; ++index) {
    const bool is_right = index >= left_length && index - left_length < right_length;
    result[index] = index < left_length ? left[index] : is_right ? right[index - left_length] : ' ';
  }
}

}  // namespace frit::runtime::linalg
