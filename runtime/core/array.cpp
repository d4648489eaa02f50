#include "runtime/core/array.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <utility>

#include "ir/base/fail.h"
#include "runtime/core/allocator.h"

namespace frit::runtime {
namespace {

Extents constants(const ir::Shape& shape) {
  Extents values;
  values.reserve(shape.size());
  for (const ir::SymInt& value : shape) {
    ensure(value.is_constant(), "an array has constant sizes and strides");
    values.push_back(value.constant());
  }
  return values;
}

std::int64_t element_bytes(const Array& array) {
  return static_cast<std::int64_t>(size_of(array.dtype));
}

std::int64_t distance(const Array& from, const Array& to) {
  return static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(to.data) -
                                   reinterpret_cast<std::uintptr_t>(from.data));
}

/// The bytes touched along the axes whose strides are not whole periods.
ByteRange range_within_period(const Array& array, std::int64_t period) {
  ByteRange range{0, element_bytes(array)};
  for (std::int64_t axis = 0; axis < array.rank(); ++axis) {
    if (array.sizes[axis] > 1) {
      const std::int64_t step = array.strides[axis] * element_bytes(array);
      if (step % period != 0) {
        (step < 0 ? range.begin : range.end) += step * (array.sizes[axis] - 1);
      }
    }
  }
  return range;
}

/// Whether the arrays keep to separate parts of some period, as two bands of columns do in a row.
bool interleave(const Array& left, const Array& right) {
  Extents steps;
  for (const Array* array : {&left, &right}) {
    for (std::int64_t axis = 0; axis < array->rank(); ++axis) {
      if (array->sizes[axis] > 1 && array->strides[axis] != 0) {
        steps.push_back(std::abs(array->strides[axis]) * element_bytes(*array));
      }
    }
  }
  std::ranges::sort(steps, std::greater());
  std::int64_t period = 0;
  for (const std::int64_t step : steps) {
    period = std::gcd(period, step);
    const ByteRange first = range_within_period(left, period);
    const ByteRange second = range_within_period(right, period);
    const std::int64_t gap = distance(left, right) + second.begin - first.begin;
    const std::int64_t start = (gap % period + period) % period;
    if (start >= first.end - first.begin && start + (second.end - second.begin) <= period) {
      return true;
    }
  }
  return false;
}

}  // namespace

Array Array::allocate(const ir::TensorType& type) {
  Array array = allocate(type.dtype, constants(type.sizes), constants(type.strides));
  array.is_number = type.is_number;
  array.names = type.names;
  return array;
}

Array Array::allocate(DType dtype, Extents sizes, Extents strides) {
  Array array{dtype, std::move(sizes), std::move(strides)};
  const ByteRange range = byte_range(array);
  std::shared_ptr<std::byte> memory = runtime::allocate(range.end - range.begin);
  array.data = memory.get() - range.begin;
  array.owner = std::move(memory);
  return array;
}

ir::TensorType Array::type() const {
  return {dtype, {sizes.begin(), sizes.end()}, {strides.begin(), strides.end()}, 0, is_number,
          names};
}

Array Array::view(const ir::TensorType& type) const {
  ensure(type.offset.is_constant(), "an array has a constant offset");
  Array view{type.dtype, constants(type.sizes), constants(type.strides), data, owner};
  view.data += type.offset.constant() * element_bytes(view);
  view.is_number = type.is_number;
  view.read_only = read_only;
  view.names = type.names;
  view.device = device;
  return view;
}

std::int64_t Array::numel() const {
  // Unsigned, because the other sizes of an empty array may multiply to anything.
  return static_cast<std::int64_t>(
      std::accumulate(sizes.begin(), sizes.end(), std::uint64_t{1}, std::multiplies()));
}

ByteRange byte_range(const Array& array) {
  const std::int64_t element = element_bytes(array);
  ByteRange range{0, element};
  std::int64_t count = 1;
  bool is_empty = false;
  bool overflows = false;
  for (std::int64_t axis = 0; axis < array.rank(); ++axis) {
    const std::int64_t size = array.sizes[axis];
    if (size < 0) {
      fail(Error::Kind::shape, "sizes cannot be negative, got {}", to_string(array.type()));
    }
    std::int64_t reach = 0;
    overflows |= __builtin_mul_overflow(size - 1, array.strides[axis], &reach);
    overflows |= __builtin_mul_overflow(reach, element, &reach);
    std::int64_t& bound = reach < 0 ? range.begin : range.end;
    overflows |= __builtin_add_overflow(bound, reach, &bound);
    overflows |= __builtin_mul_overflow(count, size, &count);
    is_empty |= size == 0;
  }
  if (is_empty) {
    return {};
  }
  std::int64_t span = 0;
  if (overflows || __builtin_sub_overflow(range.end, range.begin, &span)) {
    fail(Error::Kind::resource, "{} is too large: its size overflows", to_string(array.type()));
  }
  return range;
}

bool may_overlap(const Array& left, const Array& right) {
  const ByteRange first = byte_range(left);
  const ByteRange second = byte_range(right);
  if (left.device != right.device || first.begin == first.end || second.begin == second.end) {
    return false;
  }
  const std::int64_t shift = distance(left, right);
  const bool ranges_meet = first.begin < second.end + shift && second.begin + shift < first.end;
  return ranges_meet && !interleave(left, right);
}

bool may_overlap_itself(const Array& array) {
  if (array.numel() == 0) {
    return false;
  }
  // No elements coincide if each axis steps past all that the axes with smaller steps reach.
  for (std::int64_t axis = 0; axis < array.rank(); ++axis) {
    const std::int64_t step = std::abs(array.strides[axis]);
    std::int64_t reach = 0;
    for (std::int64_t other = 0; other < array.rank(); ++other) {
      if (other != axis && std::abs(array.strides[other]) <= step) {
        reach += std::abs(array.strides[other]) * (array.sizes[other] - 1);
      }
    }
    if (array.sizes[axis] > 1 && step <= reach) {
      return true;
    }
  }
  return false;
}

}  // namespace frit::runtime
