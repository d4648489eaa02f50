#include "runtime/cpu/linalg/blas.h"

#include <cmath>

#include "runtime/core/lanes.h"
#include "runtime/core/rounding.h"
#include "runtime/core/threads.h"
#include "runtime/cpu/matmul/microkernels.h"

namespace frit::runtime::linalg {
namespace {

constexpr int64_t tile_rows = Tiling::outer_rows;
/// A product is summed in stretches of K that are this long, so that a panel stays in cache.
constexpr int64_t deepest_panel = 256;
/// The rows of a product that one thread takes at a time, with one panel.
constexpr int64_t block_rows = 64 * tile_rows;

/// The multiply-adds of an M x K by K x N product.
double work_of(int64_t m, int64_t n, int64_t k) {
  return static_cast<double>(m * n) * static_cast<double>(k);
}

/// The steps of a factorisation read what the last one wrote. For a small step, moving that to
/// other cores and back takes longer than the threads save.
int threads_for(double work, LinalgResources resources) {
  constexpr double least_shared_work = 5e6;
  return work >= least_shared_work ? resources.threads : 1;
}

MicrokernelShape whole_tile(const Tiling& tiling) {
  return tiling.shape(MicrokernelShape::Kind::outer, tile_rows, tiling.panel_columns);
}

/// Sets target = factor * source. A source that is dense along the other axis goes through
/// transposes in registers.
template <class Vector, class Real>
void copy_scaled(Matrix<Real> target, Matrix<Real> source, Real factor) {
  constexpr int lanes = Vector::count;
  if (target.has_dense_rows() && source.has_dense_rows() && target.columns >= lanes) {
    for (int64_t row = 0; row < target.rows; ++row) {
      for (int64_t next = 0; next < target.columns; next += lanes) {
        const int64_t column = std::min(next, target.columns - lanes);
        (Vector::load(source.address(row, column)) * factor).store(target.address(row, column));
      }
    }
  } else if (target.has_dense_rows() && source.transposed().has_dense_rows() &&
             std::min(target.rows, target.columns) >= lanes) {
    for (int64_t next_row = 0; next_row < target.rows; next_row += lanes) {
      for (int64_t next = 0; next < target.columns; next += lanes) {
        const int64_t row = std::min(next_row, target.rows - lanes);
        const int64_t column = std::min(next, target.columns - lanes);
        std::array<Vector, lanes> square;
#pragma GCC unroll 16
        for (int lane = 0; lane < lanes; ++lane) {
          square[lane] = Vector::load(source.address(row, column + lane)) * factor;
        }
        Vector::transpose(square);
#pragma GCC unroll 16
        for (int lane = 0; lane < lanes; ++lane) {
          square[lane].store(target.address(row + lane, column));
        }
      }
    }
  } else if constexpr (sizeof(Vector) > sizeof(Lanes<Real>)) {
    copy_scaled<Lanes<Real>>(target, source, factor);
  } else {
    for (int64_t row = 0; row < target.rows; ++row) {
      for (int64_t column = 0; column < target.columns; ++column) {
        target.set(row, column, source(row, column) * factor);
      }
    }
  }
}

/// The same, for any layouts that do not overlap.
template <class Real>
void assign_scaled(Matrix<Real> target, Matrix<Real> source, Real factor) {
  if (target.columns == 1 ||
      (target.rows > 1 && std::abs(target.row_step) < std::abs(target.column_step))) {
    target = target.transposed();
    source = source.transposed();
  }
  if (source.row_step < 0 && target.rows > 0) {
    target = target.upside_down();
    source = source.upside_down();
  }
  on_widest_lanes<Real>([&]<class Vector>() { copy_scaled<Vector>(target, source, factor); });
}

/// A few columns of a right operand, packed for the microkernel.
template <class Real>
class Panel {
 public:
  /// There is room for one more tile after the rows.
  Panel(const MatmulKernels& kernels, int64_t rows)
      : kernel_(kernels[whole_tile(kernels.tiling)]),
        width_(kernels.tiling.panel_columns),
        memory_(allocate_temporary((rows + tile_rows) * width_ * sizeof(Real))) {}

  [[nodiscard]] int64_t width() const { return width_; }
  [[nodiscard]] Real* row(int64_t index) const {
    return reinterpret_cast<Real*>(memory_.get()) + (index * width_);
  }
  [[nodiscard]] Matrix<Real> rows(int64_t first, int64_t count) const {
    return column_major(row(first), width_, count, width_).transposed();
  }

  /// Fills rows, from `first` on, with factor * source, and with zeros to the right of it.
  void pack(int64_t first, Matrix<Real> source, Real factor) const {
    if (source.columns < width_) {
      std::fill(row(first), row(first + source.rows), Real());
    }
    assign_scaled(rows(first, source.rows).block(0, 0, source.rows, source.columns), source,
                  factor);
  }

  /// Multiplies up to a tile of rows by the panel's first rows. The result is a whole tile.
  void multiply(Matrix<Real> left, Matrix<Real> result, bool accumulates) const {
    const KRun run{.length = left.columns};
    MicrokernelArguments arguments{.left_k_step = left.column_step,
                                   .right = memory_.get(),
                                   .right_step = width_ * int64_t{sizeof(Real)},
                                   .runs = &run,
                                   .run_count = 1,
                                   .panels = 1,
                                   .columns = width_,
                                   .accumulate = accumulates ? 1 : 0,
                                   .upcoming = reinterpret_cast<std::uintptr_t>(memory_.get())};
    for (int64_t index = 0; index < tile_rows; ++index) {
      arguments.left[index] = left.address(std::min(index, left.rows - 1), 0);
      arguments.result[index] = result.address(index, 0);
    }
    kernel_(&arguments);
  }

 private:
  Microkernel kernel_;
  int64_t width_;
  std::shared_ptr<std::byte> memory_;
};

/// The columns of a row that lie in a triangle, as positions in a panel that starts at `first`.
std::pair<int64_t, int64_t> columns_in(Triangle triangle, int64_t row, int64_t first,
                                       int64_t width) {
  return {triangle == Triangle::upper ? std::max<int64_t>(row - first, 0) : 0,
          triangle == Triangle::lower ? std::min(row - first + 1, width) : width};
}

/// Adds left * panel to the part of `result` that starts at [row, column].
template <class Real>
void add_tile(Matrix<Real> result, int64_t row, int64_t column, Matrix<Real> left,
              const Panel<Real>& panel, Triangle triangle) {
  const int64_t width = std::min(panel.width(), result.columns - column);
  const auto top = columns_in(triangle, row, column, width);
  const auto bottom = columns_in(triangle, row + left.rows - 1, column, width);
  if (top.first >= bottom.second) {
    return;
  }
  const bool is_whole = left.rows == tile_rows && bottom.first == 0 && top.second == panel.width();
  if (is_whole && result.has_dense_rows()) {
    panel.multiply(left, result.block(row, column, tile_rows, width), true);
    return;
  }
  const Matrix<Real> sums = panel.rows(left.columns, tile_rows);
  panel.multiply(left, sums, false);
  const Matrix<Real> tile = result.block(row, column, left.rows, width);
  for (int64_t index = 0; index < left.rows; ++index) {
    const auto [begin, end] = columns_in(triangle, row + index, column, width);
    for (int64_t position = begin; position < end; ++position) {
      tile.set(index, position, tile(index, position) + sums(index, position));
    }
  }
}

/// Finishes a tile of a forward substitution, whose rows have been reduced by all earlier tiles.
/// `corner` is its part of the diagonal. The panel gets the solution's negative, so that the
/// microkernel, which can only add, subtracts it from later rows.
template <class Vector, class Real>
void substitute_tile(Matrix<Real> corner, bool has_unit_diagonal, Real* tile, int64_t width,
                     int64_t columns) {
  for (int64_t row = 0; row < corner.rows; ++row) {
    std::array<Vector, tile_rows> factors;
    for (int64_t earlier = 0; earlier < row; ++earlier) {
      factors[earlier] = corner(row, earlier);
    }
    const Real divisor = has_unit_diagonal ? -1 : -corner(row, row);
    const Real reciprocal = 1 / divisor;
    const bool multiplies = std::isnormal(reciprocal);
    Real* const own = tile + (row * width);
    for (int64_t column = 0; column < columns; column += Vector::count) {
      Vector sum = Vector::load(own + column);
      for (int64_t earlier = 0; earlier < row; ++earlier) {
        sum += factors[earlier] * Vector::load(tile + (earlier * width) + column);
      }
      (multiplies ? sum * reciprocal : sum / divisor).store(own + column);
    }
  }
}

}  // namespace

bool suits_microkernel(LinalgResources resources, int64_t m, int64_t n, int64_t k) {
  constexpr double least_work = 1024;
  return resources.kernels != nullptr && k >= 2 && work_of(m, n, k) >= least_work;
}

template <class Real>
void add_product(Matrix<Real> result, Real factor, Matrix<Real> left, Matrix<Real> right,
                 Triangle triangle, LinalgResources resources) {
  const Tiling& tiling = resources.kernels->tiling;
  const int64_t width = tiling.panel_columns;
  const int64_t panels = ceil_div(result.columns, width);
  const auto run_items = [&](int64_t begin, int64_t end, int /*worker*/) {
    const Panel<Real> panel(*resources.kernels, std::min(left.columns, deepest_panel));
    for (int64_t item = begin; item < end; ++item) {
      const int64_t column = item % panels * width;
      const int64_t first_row = item / panels * block_rows;
      const int64_t end_row = std::min(first_row + block_rows, result.rows);
      for (int64_t k = 0; k < left.columns; k += deepest_panel) {
        const int64_t depth = std::min(deepest_panel, left.columns - k);
        panel.pack(0, right.block(k, column, depth, std::min(width, result.columns - column)),
                   factor);
        for (int64_t row = first_row; row < end_row; row += tile_rows) {
          const Matrix<Real> rows = left.block(row, k, std::min(tile_rows, end_row - row), depth);
          add_tile(result, row, column, rows, panel, triangle);
        }
      }
    }
  };
  const int64_t cost = std::min(result.rows, block_rows) * left.columns * width / tiling.lanes;
  const int threads = threads_for(work_of(result.rows, result.columns, left.columns), resources);
  parallel_for(panels * ceil_div(result.rows, block_rows), cost, threads, run_items);
}

template <class Real>
void substitute(Matrix<Real> matrix, Triangle triangle, bool has_unit_diagonal, Matrix<Real> right,
                Matrix<Real> solution, LinalgResources resources) {
  if (triangle == Triangle::upper) {
    matrix = matrix.upside_down().transposed().upside_down().transposed();
    right = right.upside_down();
    solution = solution.upside_down();
  }
  const Tiling& tiling = resources.kernels->tiling;
  const int64_t size = matrix.rows;
  const int64_t width = tiling.panel_columns;
  const auto run_panels = [&](int64_t begin, int64_t end, int /*worker*/) {
    const Panel<Real> panel(*resources.kernels, size);
    std::fill(panel.row(size), panel.row(size + tile_rows), Real());
    for (int64_t column = begin * width; column < end * width; column += width) {
      const int64_t columns = std::min(width, right.columns - column);
      panel.pack(0, right.block(0, column, size, columns), 1);
      for (int64_t row = 0; row < size; row += tile_rows) {
        const int64_t rows = std::min(tile_rows, size - row);
        if (row > 0) {
          panel.multiply(matrix.block(row, 0, rows, row), panel.rows(row, tile_rows), true);
        }
        const auto finish = [&]<class Vector>() {
          substitute_tile<Vector>(matrix.block(row, row, rows, rows), has_unit_diagonal,
                                  panel.row(row), width, columns);
        };
        on_widest_lanes<Real>(finish, static_cast<int>(tiling.lanes * sizeof(Real)));
      }
      assign_scaled<Real>(solution.block(0, column, size, columns),
                          panel.rows(0, size).block(0, 0, size, columns), -1);
    }
  };
  const int64_t cost = size * width * (size / 2 / tiling.lanes + tile_rows);
  const int threads = threads_for(work_of(size, right.columns, size / 2), resources);
  parallel_for(ceil_div(right.columns, width), cost, threads, run_panels);
}

template <class Real>
void copy(Matrix<Real> target, Matrix<Real> source, int threads) {
  if (target.rows == 0 || target.columns == 0) {
    return;
  }
  if (target.rows < target.columns) {
    target = target.transposed();
    source = source.transposed();
  }
  constexpr int64_t band = 64;
  const auto copy_bands = [&](int64_t begin, int64_t end, int /*worker*/) {
    const int64_t rows = std::min(end * band, target.rows) - (begin * band);
    assign_scaled<Real>(target.block(begin * band, 0, rows, target.columns),
                        source.block(begin * band, 0, rows, target.columns), 1);
  };
  parallel_for(ceil_div(target.rows, band), band * target.columns / 4, threads, copy_bands);
}

template void add_product(Matrix<float>, float, Matrix<float>, Matrix<float>, Triangle,
                          LinalgResources);
template void add_product(Matrix<double>, double, Matrix<double>, Matrix<double>, Triangle,
                          LinalgResources);
template void substitute(Matrix<float>, Triangle, bool, Matrix<float>, Matrix<float>,
                         LinalgResources);
template void substitute(Matrix<double>, Triangle, bool, Matrix<double>, Matrix<double>,
                         LinalgResources);
template void copy(Matrix<float>, Matrix<float>, int);
template void copy(Matrix<double>, Matrix<double>, int);

}  // namespace frit::runtime::linalg

void frit::runtime::prepare_linalg(const MatmulKernels& kernels) {
  kernels.prepare(linalg::whole_tile(kernels.tiling));
}
