#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "runtime/core/array.h"

// For library calls, whose arrays hold a row or a matrix for each index of their leading axes.
namespace frit::runtime {

inline std::int64_t batch_size(const Array& array, std::int64_t batch_rank) {
  std::int64_t size = 1;
  for (std::int64_t axis = 0; axis < batch_rank; ++axis) {
    size *= array.sizes[axis];
  }
  return size;
}

/// The first element of an item. Items are numbered in row-major order.
inline std::byte* start_of_item(const Array& array, std::int64_t batch_rank, std::int64_t item) {
  std::int64_t offset = 0;
  for (std::int64_t axis = batch_rank - 1; axis > 0; --axis) {
    offset += item % array.sizes[axis] * array.strides[axis];
    item /= array.sizes[axis];
  }
  offset += batch_rank > 0 ? item * array.strides[0] : 0;
  return array.data + (offset * static_cast<std::int64_t>(size_of(array.dtype)));
}

/// The elements of an array need not be aligned.
template <class Element>
Element read_element(const std::byte* address) {
  Element value;
  std::memcpy(&value, address, sizeof(value));
  return value;
}

template <class Element>
void write_element(std::byte* address, Element value) {
  std::memcpy(address, &value, sizeof(value));
}

}  // namespace frit::runtime
