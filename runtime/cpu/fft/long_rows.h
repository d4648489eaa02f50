#pragma once

#include "runtime/cpu/fft/batch.h"

// Transforms of rows that are too few to fill the lanes, or too long to stay in cache together.
namespace frit::runtime::fft {

/// One complex row. Steps are in elements.
struct Row {
  struct Part {
    std::byte* data = nullptr;
    int64_t step = 1;
  };
  Part re;
  /// Without data, it is read as zeros and is not written.
  Part im;
};

template <class Real>
Row row_at(Real* re, Real* im) {
  return {{reinterpret_cast<std::byte*>(re)}, {reinterpret_cast<std::byte*>(im)}};
}

/// The four-step algorithm, for a smooth length. With the signal laid out as a matrix, it
/// transforms the columns as a batch, applies twiddle factors, and transforms the rows as a batch.
template <class Real>
class SmoothRow {
 public:
  explicit SmoothRow(int64_t length);

  /// The forward transform. The two rows may be the same.
  void transform(const Row& signal, const Row& spectrum, int threads) const;

 private:
  std::shared_ptr<const Grid<Real>> grid_;
  Batch<Real> columns_;
  Batch<Real> rows_;
};

/// As `Batch::transform`, but a row at a time.
template <class Real>
void transform_long_rows(std::span<const Array> operands, std::span<const Array> results,
                         bool is_inverse, int threads);

}  // namespace frit::runtime::fft
