#pragma once

#include <algorithm>
#include <climits>
#include <complex>
#include <concepts>
#include <memory>

#include "ir/base/fail.h"
#include "runtime/core/batches.h"
#include "runtime/core/workspace.h"

namespace frit::runtime::linalg {

using std::int64_t;

/// `T` is float, double or a std::complex of either.
template <class T>
using RealOf = decltype(std::real(T()));
template <class T>
inline constexpr bool is_complex = !std::same_as<T, RealOf<T>>;

/// A strided view of real elements, which need not be aligned. Steps are in bytes.
template <class Real>
struct Matrix {
  std::byte* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_step = 0;
  int64_t column_step = 0;

  [[nodiscard]] std::byte* address(int64_t row, int64_t column) const {
    return data + (row * row_step) + (column * column_step);
  }
  Real operator()(int64_t row, int64_t column) const {
    return read_element<Real>(address(row, column));
  }
  void set(int64_t row, int64_t column, Real value) const {
    write_element(address(row, column), value);
  }

  [[nodiscard]] bool has_dense_rows() const { return column_step == sizeof(Real); }

  [[nodiscard]] Matrix block(int64_t row, int64_t column, int64_t height, int64_t width) const {
    return {address(row, column), height, width, row_step, column_step};
  }
  [[nodiscard]] Matrix transposed() const { return {data, columns, rows, column_step, row_step}; }
  /// There must be a row.
  [[nodiscard]] Matrix upside_down() const {
    return {address(rows - 1, 0), rows, columns, -row_step, column_step};
  }
};

/// The real part of a column-major matrix, or if `part` is 1, the imaginary part.
template <class T>
Matrix<RealOf<T>> column_major(const T* elements, int64_t rows, int64_t columns, int64_t stride,
                               int part = 0) {
  constexpr int64_t bytes = sizeof(T);
  auto* data = reinterpret_cast<std::byte*>(const_cast<T*>(elements));
  return {data + (part * sizeof(RealOf<T>)), rows, columns, bytes, stride * bytes};
}

/// A matrix as LAPACK takes it: column-major, with complex parts interleaved. It starts out
/// uninitialised.
template <class T>
class Dense {
 public:
  Dense(int64_t rows, int64_t columns)
      : rows_(checked(rows)),
        columns_(checked(columns)),
        stride_(checked(padded(rows))),
        memory_(allocate_temporary(sizeof(T) * stride_ * std::max(columns_, 1))) {}

  static Dense identity(int64_t rows, int64_t columns) {
    Dense matrix(rows, columns);
    std::fill_n(matrix.data(), int64_t{matrix.stride_} * columns, T());
    for (int64_t index = 0; index < std::min(rows, columns); ++index) {
      matrix(index, index) = 1;
    }
    return matrix;
  }

  // References, since Fortran takes everything by address.
  [[nodiscard]] const int& rows() const { return rows_; }
  [[nodiscard]] const int& columns() const { return columns_; }
  [[nodiscard]] const int& stride() const { return stride_; }
  [[nodiscard]] T* data() const { return reinterpret_cast<T*>(memory_.get()); }
  T& operator()(int64_t row, int64_t column) const { return data()[row + (column * stride_)]; }

  [[nodiscard]] Matrix<RealOf<T>> part(int part) const {
    return column_major(data(), rows_, columns_, stride_, part);
  }

 private:
  static int checked(int64_t size) {
    if (size > INT_MAX) {
      fail(Error::Kind::resource, "linalg: a size of {} is too large for LAPACK", size);
    }
    return static_cast<int>(size);
  }

  /// Long columns are an odd number of cache lines apart, so that a row spreads over the cache.
  static int64_t padded(int64_t rows) {
    constexpr int64_t line = 64 / sizeof(T);
    return rows <= 4 * line ? std::max<int64_t>(rows, 1) : ((rows + line - 1) / line | 1) * line;
  }

  int rows_;
  int columns_;
  int stride_;
  std::shared_ptr<std::byte> memory_;
};

}  // namespace frit::runtime::linalg
