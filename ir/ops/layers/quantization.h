#pragma once

#include <cstdint>

#include "ir/types/tensor_type.h"

// What the rules of the quantisation ops share with their decompositions and eager kernels.
namespace frit::ir {

/// How a tensor divides into blocks that each have one scale. For values [96, 64] and scales
/// [96, 2], `values` is [96, 2, 32] and `scales` is [96, 2, 1].
struct ScaleBlocks {
  /// The sizes of the values, with each grouped axis split into groups and their members.
  Shape values;
  /// The sizes of the scales, reshaped to broadcast against those.
  Shape scales;
};

/// A scale of rank 0 serves all values, a vector lies along `dim`, and a scale of the values' rank
/// divides each axis into equal groups. Raises for any other sizes.
ScaleBlocks plan_scale_blocks(const Shape& values, const Shape& scales, std::int64_t dim);

/// The sizes of the values in an array of bytes, which holds two along its last axis if `bits`
/// is 4.
Shape unpacked_sizes(Shape packed, std::int64_t bits);

/// The same sizes with a last one of 1: the shape of something that each row has one of.
Shape one_for_each_row(Shape sizes);

/// The values that fit in `bits` bits, which are signed in i8 and unsigned in u8.
Interval quantized_range(DType dtype, std::int64_t bits);

}  // namespace frit::ir
