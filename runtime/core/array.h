#pragma once

#include <frit/detail/small_vector.h>
#include <frit/device.h>
#include <frit/dtype.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "ir/types/tensor_type.h"

namespace frit::runtime {

using Extents = detail::SmallVector<std::int64_t, 5>;

/// A strided view of memory: a tensor that has values. Strides count elements and may be zero or
/// negative; `data` need not be aligned.
struct Array {
  DType dtype = DType::f32;
  Extents sizes;
  Extents strides;
  /// The element whose indices are all zero.
  std::byte* data = nullptr;
  /// Keeps the memory alive. Views of one allocation share it.
  std::shared_ptr<void> owner;
  bool is_number = false;
  bool read_only = false;
  ir::Names names = {};
  /// On a GPU, `data` is an address that only that device can read.
  Device device = {};

  /// Uninitialised CPU memory for a type with constant sizes and no negative stride.
  static Array allocate(const ir::TensorType& type);
  static Array allocate(DType dtype, Extents sizes, Extents strides);

  /// With offset 0.
  [[nodiscard]] ir::TensorType type() const;
  /// Another view of this memory, whose offset counts from `data`.
  [[nodiscard]] Array view(const ir::TensorType& type) const;
  [[nodiscard]] std::int64_t rank() const { return std::ssize(sizes); }
  [[nodiscard]] std::int64_t numel() const;
};

/// The bytes that an array touches, as offsets from its `data`. Empty for an empty array.
struct ByteRange {
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

/// Raises if a size is negative or the range overflows.
ByteRange byte_range(const Array& array);

/// False only if no byte belongs to both.
bool may_overlap(const Array& left, const Array& right);
/// False only if no two elements coincide.
bool may_overlap_itself(const Array& array);

}  // namespace frit::runtime
