#pragma once

#include <span>

#include "runtime/cpu/linalg/blas.h"

namespace frit::runtime::linalg {

/// One index of a batch, with the operands and results there. Each of the two is taken in order,
/// and a complex tensor takes two arrays.
class Item {
 public:
  Item(std::span<const Array> operands, std::span<const Array> results, int64_t index,
       LinalgResources resources)
      : operands_(operands),
        results_(results),
        batch_rank_(operands.front().rank() - 2),
        index_(index),
        resources_(resources) {}

  [[nodiscard]] LinalgResources resources() const { return resources_; }

  /// A vector is seen as a column, and a number as a matrix of one element.
  template <class Real>
  Matrix<Real> next_operand() {
    return take<Real>(operands_);
  }
  template <class Real>
  Matrix<Real> next_result() {
    return take<Real>(results_);
  }

  /// A copy of the next operand.
  template <class T>
  Dense<T> load() {
    const Matrix<RealOf<T>> real = next_operand<RealOf<T>>();
    Dense<T> matrix(real.rows, real.columns);
    copy(matrix.part(0), real, resources_.threads);
    if constexpr (is_complex<T>) {
      copy(matrix.part(1), next_operand<RealOf<T>>(), resources_.threads);
    }
    return matrix;
  }

  /// Fills the next result from the top left of a matrix.
  template <class T>
  void store(const Dense<T>& matrix) {
    for (int part = 0; part < (is_complex<T> ? 2 : 1); ++part) {
      const Matrix<RealOf<T>> result = next_result<RealOf<T>>();
      copy(result, matrix.part(part).block(0, 0, result.rows, result.columns), resources_.threads);
    }
  }

  void store_info(int info) { next_result<std::int32_t>().set(0, 0, info); }

 private:
  template <class Real>
  Matrix<Real> take(std::span<const Array>& arrays) const {
    constexpr int64_t bytes = sizeof(Real);
    const Array& array = arrays.front();
    arrays = arrays.subspan(1);
    Matrix<Real> matrix{start_of_item(array, batch_rank_, index_), 1, 1};
    if (array.rank() > batch_rank_) {
      matrix.rows = array.sizes[batch_rank_];
      matrix.row_step = array.strides[batch_rank_] * bytes;
    }
    if (array.rank() > batch_rank_ + 1) {
      matrix.columns = array.sizes.back();
      matrix.column_step = array.strides.back() * bytes;
    }
    return matrix;
  }

  std::span<const Array> operands_;
  std::span<const Array> results_;
  int64_t batch_rank_;
  int64_t index_;
  LinalgResources resources_;
};

}  // namespace frit::runtime::linalg
