// Quantisation, in the plain arithmetic that models write it in.

#include "ir/ops/layers/quantization.h"

#include "ir/base/dtypes.h"
#include "passes/decompositions/requantization.h"
#include "passes/decompositions/table.h"

namespace frit::passes {
namespace {

using ir::ScaleBlocks;
using ir::Shape;
using Optional = std::optional<Value>;

/// Scales or zero points, shaped to broadcast against `blocks.values`.
Value by_block(const Value& parameter, const ScaleBlocks& blocks, DType dtype) {
  const Value converted = cast(parameter, dtype);
  return parameter.rank() == 0 ? converted : reshape(converted, blocks.scales);
}

/// Puts each pair of values in one byte, with the first in the low four bits.
Value packed(const Value& values, Shape sizes) {
  sizes.emplace_back(2);
  const std::vector<Value> pair = call_many("unbind", reshape(values, sizes), -1);
  return (pair[0] & 15) | (pair[1] << 4);
}

Value unpacked(const Value& bytes, std::int64_t bits) {
  if (bits == 8) {
    return bytes;
  }
  // A right shift of i8 extends the sign.
  const Value low = ir::is_signed(bytes.dtype()) ? (bytes << 4) >> 4 : bytes & 15;
  const Value pairs = call("stack", std::vector{low, bytes >> 4}, -1);
  return reshape(pairs, ir::unpacked_sizes(bytes.sizes(), bits));
}

/// Adds `zero` to whole numbers, and takes NaN as the least. A cast would check their range all
/// over again, so they are moved to the low bits of an f32 instead.
Value clamped_to_bytes(Value steps, double zero, const ir::Interval& range, DType dtype) {
  const double low = static_cast<double>(range.low) - zero;
  const double high = static_cast<double>(range.high) - zero;
  steps = where(steps > low, steps, low);
  steps = where(steps < high, steps, high);
  return cast(emit(prim::Bitcast{cast(steps, DType::f32) + (0x1.8p23 + zero), DType::i32}), dtype);
}

Value quantize(const Context& context, const Value& x, const Value& scale,
               const Optional& zero_point, std::optional<DType> /*dtype*/, std::int64_t dim,
               std::int64_t bits) {
  const ir::TensorType& result = context.result();
  const ScaleBlocks blocks = ir::plan_scale_blocks(x.sizes(), scale.sizes(), dim);
  const Value divisor = by_block(scale, blocks, x.dtype());
  const std::optional<double> zero = zero_point ? constant_behind(*zero_point) : 0;
  if (const Optional bytes = zero && bits == 8 ? bytes_behind(x, divisor, *zero) : std::nullopt;
      bytes && bytes->dtype() == result.dtype) {
    return *bytes;
  }
  Value steps = call("round", reshape(x, blocks.values) / divisor);
  const ir::Interval range = ir::quantized_range(result.dtype, bits);
  // Clamping makes NaN the least value, which after a ReLU is the zero point already.
  if (zero != static_cast<double>(range.low)) {
    steps = where(isnan(steps), 0, steps);
  }
  if (!zero) {
    steps = steps + by_block(zero_point.value(), blocks, x.dtype());
  }
  const Value values = clamped_to_bytes(steps, zero.value_or(0), range, result.dtype);
  return bits == 8 ? reshape(values, result.sizes) : packed(values, result.sizes);
}

Value dequantize(const Context& context, const Value& bytes, const Value& scale,
                 const Optional& zero_point, std::optional<DType> /*dtype*/, std::int64_t dim,
                 std::int64_t bits) {
  const Shape& sizes = context.result().sizes;
  const DType dtype = ir::widened(context.result().dtype);
  const ScaleBlocks blocks = ir::plan_scale_blocks(sizes, scale.sizes(), dim);
  Value steps = cast(reshape(unpacked(bytes, bits), blocks.values), dtype);
  if (zero_point) {
    steps = steps - by_block(*zero_point, blocks, dtype);
  }
  return reshape(steps * by_block(scale, blocks, dtype), sizes);
}

/// The scale or the zero point of each row of `values`, with a last axis of size 1.
Value by_row(const Value& parameter, const Value& values, DType dtype) {
  const Shape rows = ir::one_for_each_row(values.sizes());
  const ScaleBlocks blocks = ir::plan_scale_blocks(rows, parameter.sizes(), 0);
  return reshape(broadcast_to(by_block(parameter, blocks, dtype), blocks.values), rows);
}

Value row_sums(const Value& values) {
  return call("sum", values, -1, keep_dims, DType::i32);
}

/// linear(x - x_zero, w - w_zero) in i32. The zero points are applied to the product, so that its
/// factors are bare bytes, which is what the processors' dot product instructions take.
Value integer_linear(const Value& x, const Optional& x_zero, const Value& w,
                     const Optional& w_zero) {
  Value total = call("linear", cast(x, DType::i32), cast(w, DType::i32));
  const auto as_vector = [&](const Value& column) { return reshape(column, {w.size(0)}); };
  if (x_zero) {
    total = total - by_row(*x_zero, x, DType::i32) * as_vector(row_sums(w));
  }
  if (w_zero) {
    Value sums = row_sums(x);
    if (x_zero) {
      sums = sums - by_row(*x_zero, x, DType::i32) * x.size(-1);
    }
    total = total - sums * as_vector(by_row(*w_zero, w, DType::i32));
  }
  return total;
}

Value quantized_linear(const Context& context, const Value& x, const Value& weight,
                       const Value& weight_scale, const Optional& weight_zero_point,
                       const Optional& bias, const Optional& input_scale,
                       const Optional& input_zero_point, std::int64_t bits) {
  const DType dtype = ir::widened(context.result().dtype);
  if (!input_scale) {
    const Value w = call("dequantize", weight, weight_scale, weight_zero_point, dtype, 0, bits);
    return call("linear", x, w, bias);
  }
  const Value w = unpacked(weight, bits);
  const Value total = integer_linear(x, input_zero_point, w, weight_zero_point);
  const Value column_scales = reshape(by_row(weight_scale, w, dtype), {w.size(0)});
  const Value product = cast(total, dtype) * by_row(*input_scale, x, dtype) * column_scales;
  return bias ? product + *bias : product;
}

}  // namespace

std::vector<Decomposition> quantization_decompositions() {
  return {
      {"quantize", decomposition<quantize>},
      {"dequantize", decomposition<dequantize>},
      {"quantized_linear", decomposition<quantized_linear>},
  };
}

}  // namespace frit::passes
