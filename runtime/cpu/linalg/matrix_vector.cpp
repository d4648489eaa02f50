#include "runtime/cpu/linalg/matrix_vector.h"

#include "runtime/core/lanes.h"

namespace frit::runtime::linalg {
namespace {

/// Columns that are walked together share their loads of the vectors, and the cost of their ends.
constexpr int widest_walk = 4;

/// One walk down a few neighbouring columns, for either or both of these: y += factor * column,
/// and total += column . x.
template <int width, bool adds, bool dots, class Real>
struct Walk {
  Columns<const Real> a;
  Real* y;
  const Real* x;
  int64_t row = 0;
  std::array<Real, width> factors{};
  std::array<Real, width> totals{};

  /// Goes as far as whole steps of these vectors do, and on in shorter ones.
  template <class Vector>
  void run() {
    std::array<Vector, width> sums{};
    for (; row + Vector::count <= a.rows; row += Vector::count) {
      Vector target = adds ? Vector::load(y + row) : Vector();
#pragma GCC unroll 4
      for (int column = 0; column < width; ++column) {
        const Vector elements = Vector::load(a[column] + row);
        target += elements * factors[column];
        sums[column] += dots ? elements * Vector::load(x + row) : Vector();
      }
      if constexpr (adds) {
        target.store(y + row);
      }
    }
    if constexpr (dots) {
#pragma GCC unroll 4
      for (int column = 0; column < width; ++column) {
        totals[column] += sums[column].sum();
      }
    }
    if constexpr (sizeof(Vector) > 32) {
      run<Lanes<Real, 32>>();
    } else {
      scalars_until(a.rows);
    }
  }

  void scalars_until(int64_t end) {
    for (; row < end; ++row) {
      Real target = adds ? y[row] : 0;
#pragma GCC unroll 4
      for (int column = 0; column < width; ++column) {
        target += a[column][row] * factors[column];
        totals[column] += dots ? a[column][row] * x[row] : 0;
      }
      if constexpr (adds) {
        y[row] = target;
      }
    }
  }
};

/// Calls `visit<Vector, width>(first, columns)` for each run of the matrix's columns.
template <class Real>
void for_each_run(Columns<const Real> a, const auto& visit) {
  on_widest_lanes<Real>([&]<class Vector>() {
    const auto from = [a](int64_t first, int64_t count) {
      return Columns<const Real>{a[first], a.rows, count, a.stride};
    };
    int64_t first = 0;
    for (; first + widest_walk <= a.count; first += widest_walk) {
      visit.template operator()<Vector, widest_walk>(first, from(first, widest_walk));
    }
    for (; first < a.count; ++first) {
      visit.template operator()<Vector, 1>(first, from(first, 1));
    }
  });
}

template <class Vector, class Real>
void add_scaled(Real* y, Real factor, const Real* column, int64_t length) {
  Walk<1, true, false, Real>{.a = {column, length, 1, 0}, .y = y, .factors = {factor}}
      .template run<Vector>();
}

}  // namespace

template <class Real>
Real MatrixVector<Real>::dot(const Real* x, const Real* y, int64_t length) {
  Real total = 0;
  add_transposed_product({&total, 1}, 1, {x, length, 1, 0}, y);
  return total;
}

template <class Real>
void MatrixVector<Real>::add_product(Real* y, Real alpha, Columns<const Real> a,
                                     Spaced<const Real> x) {
  for_each_run(a, [=]<class Vector, int width>(int64_t first, Columns<const Real> columns) {
    Walk<width, true, false, Real> walk{.a = columns, .y = y};
#pragma GCC unroll 4
    for (int column = 0; column < width; ++column) {
      walk.factors[column] = alpha * x[first + column];
    }
    walk.template run<Vector>();
  });
}

template <class Real>
void MatrixVector<Real>::add_transposed_product(Spaced<Real> y, Real alpha, Columns<const Real> a,
                                                const Real* x) {
  for_each_run(a, [=]<class Vector, int width>(int64_t first, Columns<const Real> columns) {
    Walk<width, false, true, Real> walk{.a = columns, .x = x};
    walk.template run<Vector>();
#pragma GCC unroll 4
    for (int column = 0; column < width; ++column) {
      y[first + column] += alpha * walk.totals[column];
    }
  });
}

template <class Real>
void MatrixVector<Real>::add_symmetric_product(Real* y, Real alpha, Columns<const Real> a,
                                               const Real* x) {
  for_each_run(a, [=]<class Vector, int width>(int64_t first, Columns<const Real> columns) {
    Walk<width, true, true, Real> walk{.a = columns, .y = y, .x = x, .row = first + width};
#pragma GCC unroll 4
    for (int column = 0; column < width; ++column) {
      walk.factors[column] = alpha * x[first + column];
      // The square on the diagonal is stored only below it.
#pragma GCC unroll 4
      for (int row = 0; row < width; ++row) {
        const Real element = columns[std::min(row, column)][first + std::max(row, column)];
        walk.totals[column] += element * x[first + row];
      }
    }
    walk.template run<Vector>();
#pragma GCC unroll 4
    for (int column = 0; column < width; ++column) {
      y[first + column] += alpha * walk.totals[column];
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
