#include "ir/types/layout.h"

#include <algorithm>
#include <cstdlib>
#include <ranges>
#include <utility>

#include "ir/base/dtypes.h"
#include "ir/sizes/guards.h"

namespace frit::ir {
namespace {

SymInt magnitude(const SymInt& value) {
  return max(value, -value);
}

/// For each axis that is in doubt, a value that is positive exactly when the axis has a second
/// index and steps into the span of the axes after it in `order`.
Shape intrusions(const TensorType& type, const Axes& order) {
  Shape found;
  SymInt span = 0;
  for (const std::int64_t axis : std::views::reverse(order)) {
    const SymInt last = canonical(type.sizes[axis]) - 1;
    if (last == 0) {
      continue;
    }
    const SymInt stride = magnitude(canonical(type.strides[axis]));
    if (!provably_less(span, stride)) {
      found.push_back(min(min(span + 1 - stride, last), type.numel()));
    }
    span = span + last * stride;
  }
  return found;
}

}  // namespace

TensorType permuted(const TensorType& input, const Axes& order) {
  TensorType view{.dtype = input.dtype, .offset = input.offset};
  for (const std::int64_t axis : order) {
    view.sizes.push_back(input.sizes[axis]);
    view.strides.push_back(input.strides[axis]);
  }
  return view;
}

TensorType as_parts(const TensorType& input) {
  TensorType parts{real_dtype(input.dtype), input.sizes, input.strides, input.offset * 2};
  for (SymInt& stride : parts.strides) {
    stride = stride * 2;
  }
  parts.sizes.emplace_back(2);
  parts.strides.emplace_back(1);
  return parts;
}

Axes inverse_permutation(const Axes& order) {
  Axes inverse(order.size());
  for (std::int64_t axis = 0; axis < std::ssize(order); ++axis) {
    inverse[order[axis]] = axis;
  }
  return inverse;
}

std::optional<Shape> view_strides(const TensorType& input, const Shape& sizes) {
  if (input.sizes == sizes) {
    return input.strides;
  }
  if (input.rank() == 0 || is_empty(input.sizes)) {
    return TensorType::contiguous(input.dtype, sizes).strides;
  }
  // From the inside out, the input falls into runs of evenly spaced elements. A view exists if the
  // new axes divide each run among themselves.
  Shape strides(sizes.size());
  std::size_t unplaced = sizes.size();
  SymInt step = input.strides.back();
  SymInt run = 1;
  for (std::int64_t axis = input.rank() - 1; axis >= 0; --axis) {
    run = run * input.sizes[axis];
    const bool outermost = axis == 0;
    if (!outermost &&
        (is_unit(input.sizes[axis - 1]) || same_stride(input.strides[axis - 1], run * step))) {
      continue;
    }
    SymInt placed = 1;
    while (unplaced > 0 &&
           (outermost || !same_stride(placed, run) || is_unit(sizes[unplaced - 1]))) {
      --unplaced;
      strides[unplaced] = placed * step;
      placed = placed * sizes[unplaced];
    }
    if (!outermost) {
      if (!same_stride(placed, run)) {
        return std::nullopt;
      }
      step = input.strides[axis - 1];
      run = 1;
    }
  }
  return strides;
}

bool guard_distinct_elements(const TensorType& type) {
  Axes order = stride_order(type);
  Shape doubts = intrusions(type, order);
  if (std::ranges::any_of(doubts, [](const SymInt& doubt) { return example_of(doubt) > 0; })) {
    // The usual order of these strides is not their order in this call.
    std::ranges::stable_sort(order, std::greater{}, [&](std::int64_t axis) {
      return std::abs(example_of(type.strides[axis]));
    });
    doubts = intrusions(type, order);
  }
  return std::ranges::all_of(doubts, [](const SymInt& doubt) { return guard_at_most(doubt, 0); });
}

bool known_distinct_elements(const TensorType& type) {
  return std::ranges::all_of(intrusions(type, stride_order(type)),
                             [](const SymInt& doubt) { return provably_nonnegative(-doubt); });
}

std::optional<Axes> channels_last_order(const TensorType& type) {
  if (type.rank() != 4 && type.rank() != 5) {
    return std::nullopt;
  }
  Axes order = type.rank() == 4 ? Axes{0, 2, 3, 1} : Axes{0, 2, 3, 4, 1};
  const std::int64_t channel_stride = estimate(type.strides[1]);
  std::int64_t reach = 1;
  for (const std::int64_t axis : std::views::reverse(order)) {
    const std::int64_t stride = estimate(type.strides[axis]);
    const std::int64_t size = estimate(type.sizes[axis]);
    // With one element in each batch entry, the layout is as much the ordinary one.
    const bool ambiguous = axis == 0 && reach == channel_stride;
    if (size == 0 || stride < reach || ambiguous || __builtin_mul_overflow(stride, size, &reach)) {
      return std::nullopt;
    }
  }
  return order;
}

std::string example_text(Shape values) {
  std::ranges::transform(values, values.begin(), example_of);
  return to_string(values);
}

std::string example_text(TensorType type) {
  std::ranges::transform(type.sizes, type.sizes.begin(), example_of);
  return to_string(type);
}

bool has_constant_layout(const TensorType& type) {
  return type.offset.is_constant() && std::ranges::all_of(type.sizes, &SymInt::is_constant) &&
         std::ranges::all_of(type.strides, &SymInt::is_constant);
}

ExactLayouts::ExactLayouts() {
  if (SymbolScope* scope = SymbolScope::current()) {
    were_exact_ = std::exchange(scope->exact_layouts, true);
  }
}

ExactLayouts::~ExactLayouts() {
  if (SymbolScope* scope = SymbolScope::current()) {
    scope->exact_layouts = were_exact_;
  }
}

}  // namespace frit::ir
