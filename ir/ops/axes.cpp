#include "ir/ops/axes.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/base/fail.h"
#include "ir/sizes/guards.h"

namespace frit::ir {

Axes reduced_axes(const std::optional<Axes>& dim, std::int64_t rank) {
  return listed_axes(dim && dim->empty() ? std::nullopt : dim, rank);
}

Axes reduced_axes(std::optional<std::int64_t> dim, std::int64_t rank) {
  return dim ? listed_axes(Axes{*dim}, rank) : axis_range(0, rank);
}

Axes listed_axes(const std::optional<Axes>& dim, std::int64_t rank) {
  Axes axes = dim ? wrap_axes(*dim, rank) : axis_range(0, rank);
  std::ranges::sort(axes);
  return rank == 0 ? Axes{} : axes;
}

Axes axis_range(std::int64_t begin, std::int64_t end) {
  Axes axes(std::max<std::int64_t>(end - begin, 0));
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

Axes other_axes(const Axes& axes, std::int64_t rank) {
  Axes others = axis_range(0, rank);
  for (const std::int64_t axis : axes) {
    std::erase(others, axis);
  }
  return others;
}

Shape sizes_along(const Shape& sizes, const Axes& axes) {
  Shape chosen;
  for (const std::int64_t axis : axes) {
    chosen.push_back(sizes.at(axis));
  }
  return chosen;
}

Shape reduced_sizes(const Shape& sizes, const Axes& axes, bool keepdim) {
  if (!keepdim) {
    return sizes_along(sizes, other_axes(axes, std::ssize(sizes)));
  }
  Shape kept = sizes;
  for (const std::int64_t axis : axes) {
    kept.at(axis) = 1;
  }
  return kept;
}

void require_elements(const TensorType& input, const Axes& axes) {
  for (const std::int64_t axis : axes) {
    if (!guard_less(0, input.sizes[axis])) {
      fail(Error::Kind::index, "axis {} is empty, and this reduction has no identity", axis);
    }
  }
}

void require_norm(const TensorType& input, double order, const Axes& axes) {
  if (order < 0 || std::isinf(order)) {
    require_elements(input, axes);
  }
}

}  // namespace frit::ir
