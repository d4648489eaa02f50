#include "runtime/cpu/fft/long_rows.h"

#include <bit>

#include "runtime/core/batches.h"
#include "runtime/core/lanes.h"
#include "runtime/core/rounding.h"
#include "runtime/core/threads.h"
#include "runtime/core/workspace.h"
#include "runtime/cpu/fft/butterflies.h"

namespace frit::runtime::fft {
namespace {

/// A temporary row, with its parts apart.
template <class Real>
class Planes {
 public:
  explicit Planes(int64_t length)
      : length_(length), memory_(allocate_temporary(2 * length * sizeof(Real))) {}

  [[nodiscard]] Real* re() const { return reinterpret_cast<Real*>(memory_.get()); }
  [[nodiscard]] Real* im() const { return re() + length_; }
  [[nodiscard]] Row row() const { return row_at(re(), im()); }

  /// Multiplies as many elements as there are factors.
  void multiply(const Factors<Real>& factors, int threads) const {
    constexpr int64_t block = 1024;
    const int64_t count = std::ssize(factors.re);
    const auto run_blocks = [&](int64_t begin, int64_t end, int /*worker*/) {
      on_widest_lanes<Real>([&]<class Vector>() {
        multiply<Vector>(factors, begin * block, std::min(end * block, count));
      });
    };
    parallel_for(ceil_div(count, block), block, threads, run_blocks);
  }

 private:
  template <class Vector>
  void multiply(const Factors<Real>& factors, int64_t index, int64_t end) const {
    const std::array own{re(), im()};
    const std::array by{factors.re.data(), factors.im.data()};
    for (; index + Vector::count <= end; index += Vector::count) {
      const Term<Vector> term{Vector::load(own[0] + index), Vector::load(own[1] + index)};
      const auto product = term * Term{Vector::load(by[0] + index), Vector::load(by[1] + index)};
      product.re.store(own[0] + index);
      product.im.store(own[1] + index);
    }
    for (; index < end; ++index) {
      const auto product = Term{own[0][index], own[1][index]} * Term{by[0][index], by[1][index]};
      own[0][index] = product.re;
      own[1][index] = product.im;
    }
  }

  int64_t length_;
  std::shared_ptr<std::byte> memory_;
};

Row swapped(const Row& row) {
  return {row.im, row.re};
}

template <class Real>
void copy(const Row::Part& from, const Row::Part& to, int64_t count) {
  constexpr int64_t size = sizeof(Real);
  if (to.data != nullptr && from.data != nullptr && from.step == 1 && to.step == 1) {
    std::memcpy(to.data, from.data, count * size);
    return;
  }
  for (int64_t index = 0; index < count && to.data != nullptr; ++index) {
    const Real value =
        from.data != nullptr ? read_element<Real>(from.data + (index * from.step * size)) : 0;
    write_element(to.data + (index * to.step * size), value);
  }
}

template <class Real>
void copy(const Row& from, const Row& to, int64_t count) {
  copy<Real>(from.re, to.re, count);
  copy<Real>(from.im, to.im, count);
}

/// The parts of a row, as matrices of these sizes and of these strides in elements of the row.
template <class Real>
std::vector<Array> matrices_of(const Row& row, const Extents& sizes,
                               std::array<int64_t, 2> strides) {
  std::vector<Array> parts;
  for (const Row::Part& part : {row.re, row.im}) {
    if (part.data != nullptr) {
      parts.push_back({.dtype = sizeof(Real) == 4 ? DType::f32 : DType::f64,
                       .sizes = sizes,
                       .strides = {strides[0] * part.step, strides[1] * part.step},
                       .data = part.data});
    }
  }
  return parts;
}

/// A transform of any kind and length. A real one is done as a complex one.
template <class Real>
class LongRow {
 public:
  explicit LongRow(int64_t length)
      : length_(length),
        chirp_(is_smooth(length) ? nullptr : table_for<Chirp<Real>>(length)),
        smooth_(chirp_ ? chirp_->padded : length) {}

  void transform(const Row& from, const Row& to, bool is_inverse, int threads) const {
    const int64_t half = (length_ / 2) + 1;
    if (from.im.data != nullptr && to.im.data != nullptr) {
      is_inverse ? forward(swapped(from), swapped(to), threads) : forward(from, to, threads);
      return;
    }
    const Planes<Real> spectrum(length_);
    if (!is_inverse) {
      forward(from, spectrum.row(), threads);
      clear_real_terms(spectrum);
      copy<Real>(spectrum.row(), to, half);
      return;
    }
    // The signal is real, so it is also the forward transform of the conjugate spectrum.
    copy<Real>(from, spectrum.row(), half);
    clear_real_terms(spectrum);
    Real* const re = spectrum.re();
    Real* const im = spectrum.im();
    for (int64_t k = 1; 2 * k < length_; ++k) {
      re[length_ - k] = re[k];
      im[length_ - k] = std::exchange(im[k], -im[k]);
    }
    forward(spectrum.row(), to, threads);
  }

 private:
  /// Zeroes the imaginary parts of the terms that are their own mirror images.
  void clear_real_terms(const Planes<Real>& spectrum) const {
    spectrum.im()[0] = spectrum.im()[length_ % 2 == 0 ? length_ / 2 : 0] = 0;
  }

  void forward(const Row& signal, const Row& spectrum, int threads) const {
    if (!chirp_) {
      smooth_.transform(signal, spectrum, threads);
      return;
    }
    const Planes<Real> padded(chirp_->padded);
    std::fill_n(padded.re(), 2 * chirp_->padded, Real());
    copy<Real>(signal, padded.row(), length_);
    padded.multiply(chirp_->chirp, threads);
    smooth_.transform(padded.row(), padded.row(), threads);
    padded.multiply(chirp_->filter, threads);
    smooth_.transform(swapped(padded.row()), swapped(padded.row()), threads);
    padded.multiply(chirp_->chirp, threads);
    copy<Real>(padded.row(), spectrum, length_);
  }

  int64_t length_;
  std::shared_ptr<const Chirp<Real>> chirp_;
  SmoothRow<Real> smooth_;
};

Row row_of(std::span<const Array> parts, int64_t index) {
  const auto part = [&](const Array& array) {
    return Row::Part{start_of_item(array, array.rank() - 1, index), array.strides.back()};
  };
  return {part(parts.front()), parts.size() == 2 ? part(parts.back()) : Row::Part()};
}

}  // namespace

template <class Real>
SmoothRow<Real>::SmoothRow(int64_t length)
    : grid_(table_for<Grid<Real>>(length)), columns_(grid_->rows), rows_(grid_->columns) {}

template <class Real>
void SmoothRow<Real>::transform(const Row& signal, const Row& spectrum, int threads) const {
  const int64_t rows = grid_->rows;
  const int64_t columns = grid_->columns;
  const Planes<Real> matrix(rows * columns);
  columns_.transform(matrices_of<Real>(signal, {columns, rows}, {1, columns}),
                     matrices_of<Real>(matrix.row(), {columns, rows}, {1, columns}), threads);
  matrix.multiply(grid_->twiddles, threads);
  rows_.transform(matrices_of<Real>(matrix.row(), {rows, columns}, {columns, 1}),
                  matrices_of<Real>(spectrum, {rows, columns}, {1, rows}), threads);
}

template <class Real>
void transform_long_rows(std::span<const Array> operands, std::span<const Array> results,
                         bool is_inverse, int threads) {
  const Array& signal = is_inverse ? results.front() : operands.front();
  const int64_t length = signal.sizes.back();
  const int64_t count = batch_size(signal, signal.rank() - 1);
  const LongRow<Real> plan(length);
  // Threads share either the rows or each row. The bits are the same either way.
  const bool shares_rows = count >= threads;
  const auto run_rows = [&](int64_t begin, int64_t end, int /*worker*/) {
    for (int64_t row = begin; row < end; ++row) {
      plan.transform(row_of(operands, row), row_of(results, row), is_inverse,
                     shares_rows ? 1 : threads);
    }
  };
  const int64_t cost = length * std::bit_width<std::uint64_t>(length);
  parallel_for(count, cost, shares_rows ? threads : 1, run_rows);
}

template class SmoothRow<float>;
template class SmoothRow<double>;
template void transform_long_rows<float>(std::span<const Array>, std::span<const Array>, bool, int);
template void transform_long_rows<double>(std::span<const Array>, std::span<const Array>, bool,
                                          int);

}  // namespace frit::runtime::fft
