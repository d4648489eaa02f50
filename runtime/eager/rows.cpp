#include "runtime/eager/rows.h"

#include <algorithm>
#include <functional>

#include "ir/base/fail.h"
#include "ir/ops/axes.h"

namespace frit::runtime::eager {

Array with_axes_last(const Array& array, const ir::Axes& axes) {
  ir::Axes order = ir::other_axes(axes, array.rank());
  order.insert(order.end(), axes.begin(), axes.end());
  return permuted(array, order);
}

std::int64_t length_along(const Array& array, const ir::Axes& axes) {
  return ir::product(ir::sizes_along(array.type().sizes, axes)).constant();
}

template <class Wide>
Rows<Wide>::Rows(const Array& array, const ir::Axes& axes)
    : axes_(axes), values_(read_elements<Wide>(with_axes_last(array, axes))) {
  const std::int64_t length = length_along(array, axes);
  rows_.resize(length_along(array, ir::other_axes(axes, array.rank())));
  for (std::size_t row = 0; row < rows_.size(); ++row) {
    rows_[row] = std::span(values_).subspan(row * length, length);
  }
}

template <class Wide>
Wide mean_of(std::span<Wide> row) {
  const auto mean_around = [&](Wide centre) {
    Accumulator<Wide> total{};
    for (const Wide& element : row) {
      total += Accumulator<Wide>(element) - Accumulator<Wide>(centre);
    }
    return centre + static_cast<Wide>(total / static_cast<long double>(row.size()));
  };
  const Wide rough = mean_around({});
  return std::isinf(std::abs(rough)) ? rough : mean_around(rough);
}

double within_range_of(DType dtype, double value) {
  const auto narrow = static_cast<float>(value);
  const bool is_out_of_range = std::isinf(narrow) || narrow == 0;
  return ir::real_dtype(dtype) != DType::f64 && is_out_of_range ? narrow : value;
}

template <class Wide>
double norm_of(std::span<Wide> row, double ord, DType dtype) {
  if (std::isinf(ord)) {
    const double sign = std::copysign(1.0, ord);
    std::vector<double> signed_magnitudes;
    for (const Wide& element : row) {
      signed_magnitudes.push_back(sign * std::abs(element));
    }
    return sign * peak_of(std::span(signed_magnitudes));
  }
  if (ord == 0) {
    return sum_of(row, [](Wide element) { return element == Wide{} ? 0.0 : 1.0; });
  }
  const auto power = [&](Wide element) { return std::pow(std::abs(element), ord); };
  const double total = within_range_of(dtype, sum_of(row, power));
  return ord == 2 ? std::sqrt(total) : std::pow(total, 1 / ord);
}

void softmax_in_place(std::span<double> row) {
  const double peak = peak_of(row);
  for (double& element : row) {
    element = std::exp(element - peak);
  }
  const double total = sum_of(row, std::identity());
  for (double& element : row) {
    element /= total;
  }
}

std::int64_t checked_index(std::string_view op, std::int64_t index, std::int64_t limit,
                           ir::Negatives negatives) {
  if (index < (negatives == ir::Negatives::wrapped ? -limit : 0) || index >= limit) {
    const std::string message = ir::out_of_range_message(op);
    fail(Error::Kind::index, "{}",
         fmt::format(fmt::runtime(message), fmt::arg("value", index), fmt::arg("limit", limit)));
  }
  return index < 0 ? index + limit : index;
}

std::vector<std::int64_t> element_offsets(const Extents& sizes, const Extents& strides) {
  if (std::ranges::count(sizes, 0) > 0) {
    return {};
  }
  std::vector<std::int64_t> offsets{0};
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    std::vector<std::int64_t> longer;
    longer.reserve(offsets.size() * sizes[axis]);
    for (const std::int64_t offset : offsets) {
      for (std::int64_t step = 0; step < sizes[axis]; ++step) {
        longer.push_back(offset + step * strides[axis]);
      }
    }
    offsets = std::move(longer);
  }
  return offsets;
}

template class Rows<std::int64_t>;
template class Rows<std::uint64_t>;
template class Rows<double>;
template class Rows<Complex>;
template double mean_of(std::span<double>);
template Complex mean_of(std::span<Complex>);
template double norm_of(std::span<double>, double, DType);
template double norm_of(std::span<Complex>, double, DType);

}  // namespace frit::runtime::eager
