#include "ir/types/tensor_type.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <ranges>

#include "ir/base/fail.h"
#include "ir/sizes/guards.h"
#include "ir/types/layout.h"

namespace frit::ir {
namespace {

bool layouts_are_exact() {
  const SymbolScope* scope = SymbolScope::current();
  return scope != nullptr && scope->exact_layouts;
}

Axes logical_order(std::size_t rank) {
  Axes order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

/// Whether the elements fill a block when the axes are walked in `order`, outermost first.
bool is_packed(const TensorType& type, const Axes& order) {
  if (is_empty(type.sizes)) {
    return true;
  }
  SymInt expected = 1;
  for (const std::int64_t axis : std::views::reverse(order)) {
    if (is_unit(type.sizes[axis])) {
      continue;
    }
    if (!same_stride(type.strides[axis], expected)) {
      return false;
    }
    expected = expected * type.sizes[axis];
  }
  return true;
}

std::optional<SymInt> broadcast_size(const SymInt& left, const SymInt& right) {
  if (canonical(right) == 1) {
    return left;
  }
  if (canonical(left) == 1) {
    return right;
  }
  // Equality is tried first even for 1 and 1, because it also serves every larger size.
  if (example_of(left) == example_of(right)) {
    guard_equal(left, right);
    return canonical(left);
  }
  if (example_of(right) == 1) {
    guard_equal(right, 1);
    return left;
  }
  if (example_of(left) == 1) {
    guard_equal(left, 1);
    return right;
  }
  return std::nullopt;
}

}  // namespace

TensorType TensorType::contiguous(DType dtype, Shape sizes) {
  const Axes order = logical_order(sizes.size());
  return dense(dtype, std::move(sizes), order);
}

TensorType TensorType::dense(DType dtype, Shape sizes, const Axes& order) {
  ensure(order.size() == sizes.size(), "a layout orders every axis");
  Shape strides(sizes.size());
  SymInt stride = 1;
  for (const std::int64_t axis : std::views::reverse(order)) {
    strides.at(axis) = stride;
    if (sizes[axis] != 0) {
      stride = stride * sizes[axis];
    }
  }
  return {.dtype = dtype, .sizes = std::move(sizes), .strides = std::move(strides), .offset = 0};
}

TensorType TensorType::number(DType dtype) {
  TensorType type = contiguous(dtype, {});
  type.is_number = true;
  return type;
}

Axes stride_order(const TensorType& type) {
  Axes order = logical_order(type.strides.size());
  if (layouts_are_exact() && !is_empty(type.sizes)) {
    const auto magnitude = [&](std::int64_t axis) {
      const SymInt& stride = type.strides[axis];
      return guard_less(stride, 0) ? -stride : stride;
    };
    const auto greater = [](const SymInt& a, const SymInt& b) { return guard_less(b, a); };
    std::ranges::stable_sort(order, greater, magnitude);
    return order;
  }
  std::vector<std::int64_t> magnitudes;
  magnitudes.reserve(order.size());
  for (const SymInt& stride : type.strides) {
    magnitudes.push_back(std::abs(estimate(canonical(stride))));
  }
  std::ranges::stable_sort(order, std::greater{}, [&](auto axis) { return magnitudes[axis]; });
  return order;
}

bool is_contiguous(const TensorType& type) {
  return is_packed(type, logical_order(type.sizes.size()));
}

bool is_dense(const TensorType& type) {
  return is_contiguous(type) || is_packed(type, stride_order(type));
}

bool same_stride(const SymInt& left, const SymInt& right) {
  return layouts_are_exact() ? guard_equal(left, right) : known_equal(left, right);
}

std::int64_t wrap_axis(std::int64_t axis, std::int64_t rank) {
  const std::int64_t count = std::max<std::int64_t>(rank, 1);
  if (axis < -count || axis >= count) {
    fail(Error::Kind::index, "axis {} is out of range [{}, {}]", axis, -count, count - 1);
  }
  return axis < 0 ? axis + count : axis;
}

Axes wrap_axes(const Axes& axes, std::int64_t rank) {
  Axes wrapped;
  for (const std::int64_t given : axes) {
    const std::int64_t axis = wrap_axis(given, rank);
    if (std::ranges::find(wrapped, axis) != wrapped.end()) {
      fail(Error::Kind::argument, "axis {} is given more than once", axis);
    }
    wrapped.push_back(axis);
  }
  return wrapped;
}

Shape broadcast_shapes(const Shape& left, const Shape& right) {
  Shape sizes = left.size() >= right.size() ? left : right;
  const auto shared = static_cast<std::int64_t>(std::min(left.size(), right.size()));
  for (std::int64_t axis = -1; axis >= -shared; --axis) {
    const auto size = broadcast_size(left.end()[axis], right.end()[axis]);
    if (!size) {
      fail(Error::Kind::shape, "shapes {} and {} do not broadcast: they differ at axis {}",
           example_text(left), example_text(right), axis);
    }
    sizes.end()[axis] = *size;
  }
  return sizes;
}

std::string to_string(const TensorType& type) {
  std::string axes;
  for (std::size_t axis = 0; axis < type.sizes.size(); ++axis) {
    const bool is_named = axis < type.names.size() && !type.names[axis].empty();
    axes += axis == 0 ? "" : ", ";
    axes += (is_named ? type.names[axis] + "=" : "") + to_string(type.sizes[axis]);
  }
  return fmt::format("{}[{}]", name_of(type.dtype), axes);
}

}  // namespace frit::ir
