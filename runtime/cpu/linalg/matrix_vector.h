#pragma once

#include <cstdint>

// The matrix-vector operations of LAPACK's reductions and unblocked factorisations, on the widest
// vectors. `Real` is float or double, and matrices are column-major.
namespace frit::runtime::linalg {

using std::int64_t;

template <class Real>
struct Columns {
  Real* data;
  int64_t rows;
  int64_t count;
  int64_t stride;

  Real* operator[](int64_t column) const { return data + (column * stride); }
};

/// A vector whose elements need not be adjacent.
template <class Real>
struct Spaced {
  Real* data;
  int64_t step;

  Real& operator[](int64_t index) const { return data[index * step]; }
};

template <class Real>
struct MatrixVector {
  static Real dot(const Real* x, const Real* y, int64_t length);

  /// y += alpha A x
  static void add_product(Real* y, Real alpha, Columns<const Real> a, Spaced<const Real> x);
  /// y += alpha A^T x
  static void add_transposed_product(Spaced<Real> y, Real alpha, Columns<const Real> a,
                                     const Real* x);
  /// y += alpha A x, from the lower triangle of a symmetric A.
  static void add_symmetric_product(Real* y, Real alpha, Columns<const Real> a, const Real* x);

  /// A += alpha x y^T
  static void add_outer(Columns<Real> a, Real alpha, const Real* x, Spaced<const Real> y);
  /// A += alpha (x y^T + y x^T), in the lower triangle.
  static void add_symmetric_outer(Columns<Real> a, Real alpha, const Real* x, const Real* y);
};

}  // namespace frit::runtime::linalg
