#pragma once

#include <frit/tensor.h>

#include <cstdint>
#include <optional>

// Ops on i8 or u8 values that stand for real numbers: real = (value - zero_point) * scale.
//
// The sizes of a scale say which values share it. A number serves them all, and a vector lies along
// one axis. A scale of the values' rank divides each axis into equal groups, so that [96, 2] gives
// each row of [96, 64] two groups of 32. A zero point is a number, or has the sizes of its scale.
namespace frit {

struct QuantizeOptions {
  /// That of the result. By default, `quantize` gives i8 unless the zero point is a u8 tensor, and
  /// `dequantize` gives the scale's dtype, or f32 for a number.
  std::optional<DType> dtype = {};
  /// The axis that a vector of scales lies along.
  Dim dim = 0;
  /// 8 or 4. Values of 4 bits are packed in pairs along the last axis, with the first of each pair
  /// in the low half of its byte. They are signed in i8, and unsigned in u8.
  std::int64_t bits = 8;
};

/// round(input / scale) + zero_point, clamped to the values that fit. Ties go to even, and NaN
/// gives the zero point.
Tensor quantize(const Tensor& input, const Operand& scale,
                const std::optional<Operand>& zero_point = {}, const QuantizeOptions& options = {});
Tensor dequantize(const Tensor& input, const Operand& scale,
                  const std::optional<Operand>& zero_point = {},
                  const QuantizeOptions& options = {});

struct QuantizedLinearOptions {
  /// These are for an input that is quantised too. It has 8 bits.
  std::optional<Operand> input_scale = {};
  std::optional<Operand> input_zero_point = {};
  /// Those of the weight.
  std::int64_t bits = 8;
};

/// `linear` with a quantised weight [outputs, inputs]. A floating input gives a result of its own
/// dtype. A quantised one is multiplied in i32, and gives the dtype of `weight_scale`; then no
/// scale may vary along the last axis.
Tensor quantized_linear(const Tensor& input, const Tensor& weight, const Operand& weight_scale,
                        const std::optional<Operand>& weight_zero_point = {},
                        const std::optional<Tensor>& bias = {},
                        const QuantizedLinearOptions& options = {});

}  // namespace frit
