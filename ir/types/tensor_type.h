#pragma once

#include <frit/dtype.h>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "ir/sizes/sym_int.h"

namespace frit::ir {

using Axes = std::vector<std::int64_t>;

/// One identifier for each axis, with "" for an unnamed one; or nothing, if no axis has a name.
using Names = std::vector<std::string>;

inline constexpr std::int64_t max_rank = 64;

/// All that is known of a tensor but its values. Strides and offset count elements.
struct TensorType {
  DType dtype = DType::f32;
  Shape sizes;
  Shape strides;
  SymInt offset;
  /// A plain number (bool, i64, f64 or c128, of rank 0), which promotes by category alone.
  bool is_number = false;
  Names names = {};

  static TensorType contiguous(DType dtype, Shape sizes);
  /// Without gaps, with the axes laid out in `order`, outermost first.
  static TensorType dense(DType dtype, Shape sizes, const Axes& order);
  static TensorType number(DType dtype);

  [[nodiscard]] std::int64_t rank() const { return std::ssize(sizes); }
  [[nodiscard]] SymInt numel() const { return product(sizes); }

  bool operator==(const TensorType&) const = default;
};

/// The axes by falling stride magnitude; ties keep their logical order.
Axes stride_order(const TensorType& type);
bool is_contiguous(const TensorType& type);
/// Whether some permutation of the axes is contiguous.
bool is_dense(const TensorType& type);
/// Compares strides as `is_unit` compares sizes: by their forms, unless layouts must be exact.
bool same_stride(const SymInt& left, const SymInt& right);

/// Wraps a negative axis and checks the range. As in PyTorch, rank 0 accepts 0 and -1.
std::int64_t wrap_axis(std::int64_t axis, std::int64_t rank);
/// Wraps each axis, keeping their order, and rejects repeats.
Axes wrap_axes(const Axes& axes, std::int64_t rank);

/// The broadcast of two shapes. Symbolic sizes are guarded equal where their examples allow it.
Shape broadcast_shapes(const Shape& left, const Shape& right);

/// Such as "f32[s0, 4]", or with names "f32[N=s0, 4]".
std::string to_string(const TensorType& type);

}  // namespace frit::ir
