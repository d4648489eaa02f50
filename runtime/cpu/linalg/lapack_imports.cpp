// What LAPACK calls. The linker sends its calls of the costly BLAS routines here (see
// cmake/Dependencies.cmake), where the large ones go to frit's microkernel and threads, and the
// rest to the reference BLAS.

#include <string_view>
#include <utility>

#include "runtime/core/lanes.h"
#include "runtime/cpu/linalg/blas.h"
#include "runtime/cpu/linalg/lapack.h"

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

/// Walks a column once, for either or both of these: y += factor * column, and column . x.
template <bool adds, bool dots, class Real>
Real sweep(const Real* column, int64_t length, Real factor, Real* y, const Real* x) {
  using Vector = Lanes<Real>;
  constexpr int64_t vectors = 4;
  std::array<Vector, vectors> sums{};
  int64_t row = 0;
  while (row + (vectors * Vector::count) <= length) {
#pragma GCC unroll 4
    for (Vector& sum : sums) {
      const Vector elements = Vector::load(column + row);
      if constexpr (adds) {
        (Vector::load(y + row) + elements * factor).store(y + row);
      }
      if constexpr (dots) {
        sum += elements * Vector::load(x + row);
      }
      row += Vector::count;
    }
  }
  const Vector sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  Real total = 0;
  for (int lane = 0; lane < Vector::count; ++lane) {
    total += sum[lane];
  }
  for (; row < length; ++row) {
    if constexpr (adds) {
      y[row] += column[row] * factor;
    }
    if constexpr (dots) {
      total += column[row] * x[row];
    }
  }
  return total;
}

/// Columns shorter than this gain nothing from vectors.
constexpr int shortest_sweep = 16;

template <class Real>
bool gemv(char op, int m, int n, Real alpha, const Real* a, int64_t lda, const Real* x,
          int64_t x_step, Real beta, Real* y, int64_t y_step) {
  const bool is_plain = is(op, 'N');
  if (m < shortest_sweep || n == 0 || std::min(x_step, y_step) < 1 ||
      (is_plain ? y_step : x_step) != 1) {
    return false;
  }
  scale(y, 1, is_plain ? m : n, y_step, beta);
  for (int64_t column = 0; column < n; ++column) {
    if (is_plain) {
      sweep<true, false>(a + (column * lda), m, alpha * x[column * x_step], y, x);
    } else {
      y[column * y_step] += alpha * sweep<false, true>(a + (column * lda), m, alpha, y, x);
    }
  }
  return true;
}

template <class Real>
bool symv(char uplo, int n, Real alpha, const Real* a, int64_t lda, const Real* x, int x_step,
          Real beta, Real* y, int y_step) {
  if (n < shortest_sweep || !is(uplo, 'L') || x_step != 1 || y_step != 1) {
    return false;
  }
  scale(y, n, 1, n, beta);
  for (int64_t column = 0; column < n; ++column) {
    const Real* diagonal = a + (column * lda) + column;
    const int64_t next = column + 1;
    const Real below =
        sweep<true, true>(diagonal + 1, n - next, alpha * x[column], y + next, x + next);
    y[column] += alpha * (*diagonal * x[column] + below);
  }
  return true;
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
            side, uplo, op, diagonal, m, n, alpha, a, lda, b, ldb, 1, 1, 1, 1)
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
