// Ops on integers that stand for real numbers: real = (integer - zero_point) * scale.

#include "ir/ops/layers/quantization.h"

#include <algorithm>

#include "ir/base/dtypes.h"
#include "ir/ops/names.h"
#include "ir/ops/promotion.h"
#include "ir/ops/rows.h"
#include "ir/types/layout.h"

namespace frit::ir {
namespace {

using Optional = std::optional<TensorType>;

void require_storage(DType dtype, std::int64_t bits) {
  if (dtype != DType::i8 && dtype != DType::u8) {
    fail(Error::Kind::dtype, "quantised values must be i8 or u8, got {}", name_of(dtype));
  }
  if (bits != 4 && bits != 8) {
    fail(Error::Kind::argument, "bits must be 4 or 8, got {}", bits);
  }
}

void require_scales(const Shape& values, const TensorType& scale, const Optional& zero_point,
                    std::int64_t dim) {
  if (!is_floating(scale.dtype) && !(scale.is_number && is_integer(scale.dtype))) {
    fail(Error::Kind::dtype, "a scale must be floating, got {}", name_of(scale.dtype));
  }
  plan_scale_blocks(values, scale.sizes, dim);
  if (!zero_point) {
    return;
  }
  if (!is_integer(zero_point->dtype)) {
    fail(Error::Kind::dtype, "a zero point must be an integer, got {}", name_of(zero_point->dtype));
  }
  if (zero_point->rank() != 0 && !std::ranges::equal(zero_point->sizes, scale.sizes, guard_equal)) {
    fail(Error::Kind::shape, "a zero point must have rank 0 or the sizes of its scale");
  }
}

DType dtype_of_scale(const TensorType& scale) {
  return scale.is_number ? default_float : scale.dtype;
}

TensorType quantize(const TensorType& input, const TensorType& scale, const Optional& zero_point,
                    std::optional<DType> requested, std::int64_t dim, std::int64_t bits) {
  const bool has_unsigned_zero = zero_point && zero_point->dtype == DType::u8;
  const DType dtype = requested.value_or(has_unsigned_zero ? DType::u8 : DType::i8);
  require_floating(input.dtype);
  require_storage(dtype, bits);
  require_scales(input.sizes, scale, zero_point, dim);
  Shape sizes = input.sizes;
  if (bits == 4) {
    if (sizes.empty() || !guard_equal(mod(sizes.back(), 2), 0)) {
      fail(Error::Kind::shape, "values of 4 bits are packed in pairs, so need an even last size");
    }
    sizes.back() = floor_div(sizes.back(), 2);
  }
  return TensorType::contiguous(dtype, sizes);
}

TensorType dequantize(const TensorType& input, const TensorType& scale, const Optional& zero_point,
                      std::optional<DType> requested, std::int64_t dim, std::int64_t bits) {
  require_storage(input.dtype, bits);
  const Shape sizes = unpacked_sizes(input.sizes, bits);
  require_scales(sizes, scale, zero_point, dim);
  const DType dtype = requested.value_or(dtype_of_scale(scale));
  require_floating(dtype);
  return TensorType::contiguous(dtype, sizes);
}

/// A sum in integers needs scales that are the same for all of its terms.
void require_row_scales(const Shape& values, const TensorType& scale, const Optional& zero_point) {
  if (scale.rank() == std::ssize(values) && !guard_equal(scale.sizes.back(), 1)) {
    fail(Error::Kind::shape, "with a quantised input, no scale may vary along the last axis");
  }
  require_scales(one_for_each_row(values), scale, zero_point, 0);
}

TensorType quantized_linear(const TensorType& input, const TensorType& weight,
                            const TensorType& weight_scale, const Optional& weight_zero_point,
                            const Optional& bias, const Optional& input_scale,
                            const Optional& input_zero_point, std::int64_t bits) {
  if (input.rank() == 0 || weight.rank() != 2) {
    fail(Error::Kind::shape, "the input must have an axis, and the weight must be a matrix");
  }
  const TensorType weights =
      dequantize(weight, weight_scale, weight_zero_point, std::nullopt, 0, bits);
  if (!guard_equal(input.sizes.back(), weights.sizes[1])) {
    fail(Error::Kind::shape, "the input has {} features, but the weight takes {}",
         example_of(input.sizes.back()), example_of(weights.sizes[1]));
  }
  if (input_scale) {
    require_storage(input.dtype, 8);
    require_row_scales(input.sizes, *input_scale, input_zero_point);
    require_row_scales(weights.sizes, weight_scale, weight_zero_point);
  } else if (input_zero_point || !is_floating(input.dtype)) {
    fail(Error::Kind::argument, "the input must be floating, or else come with an input_scale");
  }

  const DType dtype = input_scale ? weights.dtype : input.dtype;
  if (bias && bias->dtype != dtype) {
    fail(Error::Kind::dtype, "the bias must have the result's dtype, {}", name_of(dtype));
  }
  if (bias && (bias->rank() != 1 || !guard_equal(bias->sizes[0], weights.sizes[0]))) {
    fail(Error::Kind::shape, "the bias must have one element for each row of the weight");
  }
  Shape sizes = input.sizes;
  sizes.back() = weights.sizes[0];
  return TensorType::contiguous(dtype, sizes);
}

/// The sizes of the scales, with one for each axis of the values.
Shape aligned_scale_sizes(const Shape& values, const Shape& scales, std::int64_t dim) {
  if (scales.size() == values.size()) {
    return scales;
  }
  Shape aligned(values.size(), 1);
  if (scales.size() == 1 && !values.empty()) {
    const std::int64_t axis = wrap_axis(dim, std::ssize(values));
    if (!guard_equal(scales[0], values[axis])) {
      fail(Error::Kind::shape, "axis {} needs {} scales, got {}", axis, example_of(values[axis]),
           example_of(scales[0]));
    }
    aligned[axis] = values[axis];
  } else if (!scales.empty()) {
    fail(Error::Kind::shape, "a scale must be a number, a vector, or have the rank of the values");
  }
  return aligned;
}

}  // namespace

ScaleBlocks plan_scale_blocks(const Shape& values, const Shape& scales, std::int64_t dim) {
  const Shape counts = aligned_scale_sizes(values, scales, dim);
  ScaleBlocks blocks;
  for (std::size_t axis = 0; axis < values.size(); ++axis) {
    const SymInt& size = values[axis];
    const SymInt& count = counts[axis];
    blocks.scales.push_back(count);
    if (count == size || guard_equal(count, 1) || guard_equal(count, size)) {
      blocks.values.push_back(size);
      continue;
    }
    // The size of a group is fixed, even where their number is symbolic.
    const std::int64_t group = example_of(size) / std::max<std::int64_t>(example_of(count), 1);
    if (group == 0 || !guard_equal(count * group, size)) {
      fail(Error::Kind::shape, "{} scales do not divide the {} values of axis {} into equal groups",
           example_of(count), example_of(size), axis);
    }
    blocks.values.insert(blocks.values.end(), {count, group});
    blocks.scales.emplace_back(1);
  }
  return blocks;
}

Shape unpacked_sizes(Shape packed, std::int64_t bits) {
  if (bits == 4) {
    if (packed.empty()) {
      fail(Error::Kind::shape, "values of 4 bits need an axis to be packed along");
    }
    packed.back() = packed.back() * 2;
  }
  return packed;
}

Shape one_for_each_row(Shape sizes) {
  sizes.back() = 1;
  return sizes;
}

Interval quantized_range(DType dtype, std::int64_t bits) {
  const std::int64_t count = std::int64_t{1} << bits;
  const std::int64_t low = is_signed(dtype) ? -count / 2 : 0;
  return {low, low + count - 1};
}

std::vector<OpRow> quantization_rows() {
  return {
      {"quantize(Tensor input, Operand scale, Operand? zero_point=None, *, dtype? dtype=None, "
       "axis dim=0, int bits=8) -> Tensor",
       rule<quantize>,
       {.names = leading_names}},
      {"dequantize(Tensor input, Operand scale, Operand? zero_point=None, *, dtype? dtype=None, "
       "axis dim=0, int bits=8) -> Tensor",
       rule<dequantize>,
       {.names = leading_names}},
      {"quantized_linear(Tensor input, Tensor weight, Operand weight_scale, "
       "Operand? weight_zero_point=None, Tensor? bias=None, *, Operand? input_scale=None, "
       "Operand? input_zero_point=None, int bits=8) -> Tensor",
       rule<quantized_linear>},
  };
}

}  // namespace frit::ir
