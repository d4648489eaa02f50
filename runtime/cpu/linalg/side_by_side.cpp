#include "runtime/cpu/linalg/side_by_side.h"

#include <cmath>

#include "runtime/core/lanes.h"

namespace frit::runtime::linalg {
namespace {

/// A row-major matrix whose elements are vectors.
template <class Real>
struct Cells {
  Real* data;
  int64_t rows;
  int64_t columns;
  int lanes;

  Real* operator()(int64_t row, int64_t column) const {
    return data + (((row * columns) + column) * lanes);
  }
};

/// The next operand of each item. Spare lanes repeat the last.
template <class Real>
class Operands {
 public:
  explicit Operands(std::span<Item> items) {
    Matrix<Real> matrix = items.front().next_operand<Real>();
    memory_ = allocate_temporary(matrix.rows * matrix.columns * widest_vector_bytes());
    const Cells<Real> cells = cells_ = {reinterpret_cast<Real*>(memory_.get()), matrix.rows,
                                        matrix.columns, widest_lane_count<Real>()};
    for (int lane = 0; lane < cells.lanes; ++lane) {
      if (lane > 0 && lane < std::ssize(items)) {
        matrix = items[lane].next_operand<Real>();
      }
      for (int64_t row = 0; row < cells.rows; ++row) {
        for (int64_t column = 0; column < cells.columns; ++column) {
          cells(row, column)[lane] = matrix(row, column);
        }
      }
    }
  }

  [[nodiscard]] Cells<Real> cells() const { return cells_; }

  void store_as_next_result(std::span<Item> items) const {
    const Cells<Real> cells = cells_;
    for (int lane = 0; lane < std::ssize(items); ++lane) {
      const Matrix<Real> result = items[lane].next_result<Real>();
      for (int64_t column = 0; column < cells.columns; ++column) {
        for (int64_t row = 0; row < cells.rows; ++row) {
          result.set(row, column, cells(row, column)[lane]);
        }
      }
    }
  }

 private:
  std::shared_ptr<std::byte> memory_;
  Cells<Real> cells_;
};

/// Finds the lanes in which any value that it is shown is not finite.
template <class Vector>
class Watch {
 public:
  Vector operator()(const Vector& value) {
    zeros_ += value * 0;
    return value;
  }

  [[nodiscard]] Irregular lanes() const {
    Irregular found;
    for (int lane = 0; lane < Vector::count; ++lane) {
      found[lane] = zeros_[lane] != 0;
    }
    return found;
  }

 private:
  Vector zeros_ = 0;
};

template <class Vector, class Real>
Irregular factor_cholesky(Cells<Real> a) {
  Watch<Vector> watch;
  for (int64_t column = 0; column < a.columns; ++column) {
    const auto reduced = [&](int64_t row) {
      Vector rest = Vector::load(a(row, column));
      for (int64_t k = 0; k < column; ++k) {
        rest -= Vector::load(a(row, k)) * Vector::load(a(column, k));
      }
      return rest;
    };
    Real* const diagonal = a(column, column);
    reduced(column).store(diagonal);
    std::transform(diagonal, diagonal + Vector::count, diagonal,
                   [](Real square) { return std::sqrt(std::max<Real>(square, 0)); });
    const Vector reciprocal = watch(Vector(1) / watch(Vector::load(diagonal)));
    for (int64_t row = column + 1; row < a.rows; ++row) {
      (reduced(row) * reciprocal).store(a(row, column));
      Vector(0).store(a(column, row));
    }
  }
  return watch.lanes();
}

/// Brings the first of the largest elements of a column, from the diagonal down, to the diagonal.
/// Returns the row in which it was.
template <class Real>
int64_t swap_in_pivot(Cells<Real> a, int lane, int64_t column) {
  int64_t pivot = column;
  Real largest = 0;
  for (int64_t row = column; row < a.rows; ++row) {
    const Real size = std::abs(a(row, column)[lane]);
    pivot = size > largest ? row : pivot;
    largest = std::max(largest, size);
  }
  for (int64_t k = 0; k < a.columns && pivot != column; ++k) {
    std::swap(a(column, k)[lane], a(pivot, k)[lane]);
  }
  return pivot;
}

/// For each lane, the row that each column took as its pivot.
using Pivots = std::array<std::array<std::int8_t, largest_side_by_side_order>, Irregular().size()>;

template <class Vector, class Real>
Irregular factor_lu(Cells<Real> a, Pivots& pivots) {
  Watch<Vector> watch;
  for (int64_t column = 0; column < a.columns; ++column) {
    for (int lane = 0; lane < Vector::count; ++lane) {
      pivots[lane][column] = static_cast<std::int8_t>(swap_in_pivot(a, lane, column));
    }
    const Vector reciprocal = watch(Vector(1) / watch(Vector::load(a(column, column))));
    for (int64_t row = column + 1; row < a.rows; ++row) {
      const Vector factor = watch(Vector::load(a(row, column)) * reciprocal);
      factor.store(a(row, column));
      for (int64_t k = column + 1; k < a.columns; ++k) {
        (Vector::load(a(row, k)) - factor * Vector::load(a(column, k))).store(a(row, k));
      }
    }
  }
  return watch.lanes();
}

template <class Vector, class Real>
Irregular substitute_cells(Cells<Real> a, Triangle triangle, bool has_unit_diagonal,
                           Cells<Real> b) {
  Watch<Vector> watch;
  for (int64_t done = 0; done < a.rows; ++done) {
    const int64_t row = triangle == Triangle::lower ? done : a.rows - 1 - done;
    const int64_t solved = triangle == Triangle::lower ? 0 : row + 1;
    const Vector divisor = has_unit_diagonal ? Vector(1) : Vector::load(a(row, row));
    for (int64_t column = 0; column < b.columns; ++column) {
      Vector rest = Vector::load(b(row, column));
      for (int64_t k = solved; k < solved + done; ++k) {
        rest -= Vector::load(a(row, k)) * Vector::load(b(k, column));
      }
      watch(rest / divisor).store(b(row, column));
    }
  }
  return watch.lanes();
}

}  // namespace

template <class Real>
Irregular SideBySide<Real>::cholesky(std::span<Item> items) {
  const Operands<Real> a(items);
  Irregular irregular;
  on_widest_lanes<Real>([&]<class Vector>() { irregular = factor_cholesky<Vector>(a.cells()); });
  a.store_as_next_result(items);
  for (Item& item : items) {
    item.store_info(0);
  }
  return irregular;
}

template <class Real>
Irregular SideBySide<Real>::lu(std::span<Item> items) {
  const Operands<Real> a(items);
  Irregular irregular;
  Pivots pivots;
  on_widest_lanes<Real>([&]<class Vector>() { irregular = factor_lu<Vector>(a.cells(), pivots); });
  a.store_as_next_result(items);
  for (std::size_t lane = 0; lane < items.size(); ++lane) {
    const auto result = items[lane].next_result<std::int32_t>();
    for (int64_t row = 0; row < result.rows; ++row) {
      result.set(row, 0, pivots[lane][row] + 1);
    }
    items[lane].store_info(0);
  }
  return irregular;
}

template <class Real>
Irregular SideBySide<Real>::solve(std::span<Item> items, Triangle triangle,
                                  bool has_unit_diagonal) {
  const Operands<Real> a(items);
  const Operands<Real> b(items);
  Irregular irregular;
  on_widest_lanes<Real>([&]<class Vector>() {
    irregular = substitute_cells<Vector>(a.cells(), triangle, has_unit_diagonal, b.cells());
  });
  b.store_as_next_result(items);
  return irregular;
}

template struct SideBySide<float>;
template struct SideBySide<double>;

}  // namespace frit::runtime::linalg
