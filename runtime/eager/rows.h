#pragma once

#include <cmath>
#include <limits>
#include <span>
#include <type_traits>
#include <vector>

#include "ir/ops/indexing/indexing.h"
#include "runtime/eager/elements.h"

// What the kernels of reductions, norms, indexing ops and products have in common.
namespace frit::runtime::eager {

/// Where `Wide` values are summed or multiplied. Unsigned integers wrap.
template <class Wide>
using Accumulator = std::conditional_t<
    std::is_integral_v<Wide>, std::uint64_t,
    std::conditional_t<std::is_floating_point_v<Wide>, long double, std::complex<long double>>>;

/// As `with_wide_type`, for a dtype that is floating or complex.
template <class Visit>
void with_inexact_type(DType dtype, const Visit& visit) {
  ir::is_complex(dtype) ? visit(Complex{}) : visit(double{});
}

/// A view in which `axes` come last, so that logical order visits one row after another.
Array with_axes_last(const Array& array, const ir::Axes& axes);

/// The number of elements along `axes` together.
std::int64_t length_along(const Array& array, const ir::Axes& axes);

/// A copy of an array as rows, each of which spans `axes`.
template <class Wide>
class Rows {
 public:
  Rows(const Array& array, const ir::Axes& axes);

  [[nodiscard]] auto begin() { return rows_.begin(); }
  [[nodiscard]] auto end() { return rows_.end(); }
  /// Stores them in an array that is shaped as the one they came from.
  void write(const Array& out) const { write_elements(with_axes_last(out, axes_), values_); }

  Rows(const Rows&) = delete;
  Rows& operator=(const Rows&) = delete;

 private:
  ir::Axes axes_;
  std::vector<Wide> values_;
  std::vector<std::span<Wide>> rows_;
};

/// The sum of `term(element)` over a row.
template <class Wide, class Term>
auto sum_of(std::span<Wide> row, const Term& term) {
  using Result = std::decay_t<decltype(term(row.front()))>;
  Accumulator<Result> total{};
  for (const Wide& element : row) {
    total += static_cast<Accumulator<Result>>(term(element));
  }
  return static_cast<Result>(total);
}

/// The greatest real part: NaN if there is one, and -inf for an empty row.
template <class Wide>
double peak_of(std::span<Wide> row) {
  double peak = -std::numeric_limits<double>::infinity();
  for (const Wide& element : row) {
    const double value = std::real(element);
    peak = value > peak || std::isnan(value) ? value : peak;
  }
  return peak;
}

/// The mean, which is exact for a constant row.
template <class Wide>
Wide mean_of(std::span<Wide> row);

/// Overflows and underflows where `dtype`'s arithmetic would, as the sums in PyTorch's norms do.
double within_range_of(DType dtype, double value);

template <class Wide>
double norm_of(std::span<Wide> row, double ord, DType dtype);

void softmax_in_place(std::span<double> row);

/// The index as one in [0, limit), or else an error in the name of `op`.
std::int64_t checked_index(std::string_view op, std::int64_t index, std::int64_t limit,
                           ir::Negatives negatives);

/// How far each element is from the first, in logical order.
std::vector<std::int64_t> element_offsets(const Extents& sizes, const Extents& strides);

}  // namespace frit::runtime::eager
