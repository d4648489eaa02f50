#include "runtime/cpu/linalg/matrix_vector.h"

#include "runtime/core/lanes.h"

namespace frit::runtime::linalg {
namespace {

/// One walk down a column, for either or both of these: y += factor * column, and column . x.
template <bool adds, bool dots, class Real>
struct Walk {
  const Real* column;
  int64_t length;
  Real factor;
  Real* y;
  const Real* x;
  int64_t row = 0;

  template <class Vector>
  Real run() {
    const Vector sum = steps<Vector, 4>() + steps<Vector, 1>();
    Real total = sum.sum() + steps<Lanes<Real>, 1>().sum();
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

  /// Goes as far as whole steps of these vectors do.
  template <class Vector, int vectors>
  Vector steps() {
    std::array<Vector, vectors> sums{};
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
    if constexpr (vectors == 4) {
      return (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
    return sums[0];
  }
};

template <class Vector, class Real>
void add_scaled(Real* y, Real factor, const Real* column, int64_t length) {
  Walk<true, false, Real>{column, length, factor, y, nullptr}.template run<Vector>();
}

template <class Vector, class Real>
Real dot_of(const Real* column, const Real* x, int64_t length) {
  return Walk<false, true, Real>{column, length, 0, nullptr, x}.template run<Vector>();
}

}  // namespace

template <class Real>
Real MatrixVector<Real>::dot(const Real* x, const Real* y, int64_t length) {
  Real total = 0;
  on_widest_lanes<Real>([&]<class Vector>() { total = dot_of<Vector>(x, y, length); });
  return total;
}

template <class Real>
void MatrixVector<Real>::add_product(Real* y, Real alpha, Columns<const Real> a,
                                     Spaced<const Real> x) {
  on_widest_lanes<Real>([&]<class Vector>() {
    for (int64_t column = 0; column < a.count; ++column) {
      add_scaled<Vector>(y, alpha * x[column], a[column], a.rows);
    }
  });
}

template <class Real>
void MatrixVector<Real>::add_transposed_product(Spaced<Real> y, Real alpha, Columns<const Real> a,
                                                const Real* x) {
  on_widest_lanes<Real>([&]<class Vector>() {
    for (int64_t column = 0; column < a.count; ++column) {
      y[column] += alpha * dot_of<Vector>(a[column], x, a.rows);
    }
  });
}

template <class Real>
void MatrixVector<Real>::add_symmetric_product(Real* y, Real alpha, Columns<const Real> a,
                                               const Real* x) {
  on_widest_lanes<Real>([&]<class Vector>() {
    for (int64_t column = 0; column < a.count; ++column) {
      // All columns take their vectors at the same rows, so that each load of y is of one earlier
      // store, which the processor can forward.
      const int64_t aligned = std::min((column / Vector::count + 1) * Vector::count, a.rows);
      const Real* const own = a[column];
      const Real factor = alpha * x[column];
      Real total = own[column] * x[column];
      for (int64_t row = column + 1; row < aligned; ++row) {
        y[row] += own[row] * factor;
        total += own[row] * x[row];
      }
      total += Walk<true, true, Real>{own, a.rows, factor, y, x, aligned}.template run<Vector>();
      y[column] += alpha * total;
    }
  });
}

template <class Real>
void MatrixVector<Real>::add_outer(Columns<Real> a, Real alpha, const Real* x,
                                   Spaced<const Real> y) {
  on_widest_lanes<Real>([&]<class Vector>() {
    for (int64_t column = 0; column < a.count; ++column) {
      // The reference BLAS skips these too, which keeps an infinity in x out of them.
      if (y[column] != 0) {
        add_scaled<Vector>(a[column], alpha * y[column], x, a.rows);
      }
    }
  });
}

template <class Real>
void MatrixVector<Real>::add_symmetric_outer(Columns<Real> a, Real alpha, const Real* x,
                                             const Real* y) {
  on_widest_lanes<Real>([&]<class Vector>() {
    for (int64_t column = 0; column < a.count; ++column) {
      add_scaled<Vector>(a[column] + column, alpha * y[column], x + column, a.rows - column);
      add_scaled<Vector>(a[column] + column, alpha * x[column], y + column, a.rows - column);
    }
  });
}

template struct MatrixVector<float>;
template struct MatrixVector<double>;

}  // namespace frit::runtime::linalg
