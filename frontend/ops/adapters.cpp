// The C++ functions whose names or parameters differ from those of their ops' rows. The build
// writes all the others: see cmake/OpFunctions.cmake.

#include <frit/frit.h>

#include "frontend/ops/call_op.h"

namespace frit {
namespace {

using frontend::call_op;
using frontend::dispatch;
using frontend::dispatch_many;
using Pair = std::tuple<Tensor, Tensor>;

Tensor conv_transpose(std::string_view op, const Tensor& input, const Tensor& weight,
                      const std::optional<Tensor>& bias, const ConvOptions& options,
                      const PerAxis& output_padding) {
  return dispatch(op, input, weight, bias, options.stride, options.padding, output_padding,
                  options.groups, options.dilation);
}

}  // namespace

// Conversions, factories and writes.

Tensor detail::complex_number(const Scalar& real, const Scalar& imag) {
  return dispatch("complex", frontend::number_of(real * 1.0), frontend::number_of(imag * 1.0));
}

Tensor Tensor::converted(DType dtype) const {
  return frit::to(*this, dtype);
}

Tensor arange(const Scalar& end, std::optional<DType> dtype, std::optional<Device> device) {
  return arange(0, end, 1, dtype, device);
}

Tensor eye(const Size& n, std::optional<DType> dtype, std::optional<Device> device) {
  return eye(n, n, dtype, device);
}

Tensor copy_(const Tensor& input, const Operand& src) {
  return dispatch("copy_", input, src);
}

Tensor zero_(const Tensor& input) {
  return fill_(input, 0);
}

Tensor normal_(const Tensor& input, double mean, double std) {
  return frontend::write_in_place("normal", input, dispatch("normal_functional", input, mean, std));
}

// Overloads, which have rows of their own.

std::tuple<Tensor, Tensor> max(const Tensor& input, const Dim& dim, bool keepdim) {
  return call_op<Pair>(ir::op_named("max.dim"), input, dim, keepdim);
}

std::tuple<Tensor, Tensor> min(const Tensor& input, const Dim& dim, bool keepdim) {
  return call_op<Pair>(ir::op_named("min.dim"), input, dim, keepdim);
}

std::tuple<Tensor, Tensor> median(const Tensor& input, const Dim& dim, bool keepdim) {
  return call_op<Pair>(ir::op_named("median.dim"), input, dim, keepdim);
}

std::tuple<Tensor, Tensor> nanmedian(const Tensor& input, const Dim& dim, bool keepdim) {
  return call_op<Pair>(ir::op_named("nanmedian.dim"), input, dim, keepdim);
}

std::vector<Tensor> detail::split_in_sections(const Tensor& input, std::int64_t sections,
                                              const Dim& dim) {
  return dispatch_many("tensor_split", input, sections, dim);
}

std::vector<Tensor> tensor_split(const Tensor& input, const Sizes& indices, const Dim& dim) {
  return dispatch_many("tensor_split.indices", input, indices, dim);
}

// Other names, or another order.

Tensor cdist(const Tensor& x1, const Tensor& x2, double p) {
  return dispatch("_cdist_forward", x1, x2, p);
}

Tensor pdist(const Tensor& input, double p) {
  return dispatch("_pdist_forward", input, p);
}

Tensor searchsorted(const Tensor& sorted_sequence, const Operand& input, bool out_int32, bool right,
                    const std::optional<Tensor>& sorter) {
  return dispatch("searchsorted", sorted_sequence, input, out_int32, right, std::nullopt, sorter);
}

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  const bool drops = options.dropout_p != 0;
  return dispatch(drops ? "attention_with_dropout" : "scaled_dot_product_attention", query, key,
                  value, options.attn_mask, options.dropout_p, options.is_causal, options.scale,
                  options.enable_gqa);
}

Tensor conv_transpose1d(const Tensor& input, const Tensor& weight,
                        const std::optional<Tensor>& bias, const ConvOptions& options,
                        const PerAxis& output_padding) {
  return conv_transpose("conv_transpose1d", input, weight, bias, options, output_padding);
}

Tensor conv_transpose2d(const Tensor& input, const Tensor& weight,
                        const std::optional<Tensor>& bias, const ConvOptions& options,
                        const PerAxis& output_padding) {
  return conv_transpose("conv_transpose2d", input, weight, bias, options, output_padding);
}

Tensor conv_transpose3d(const Tensor& input, const Tensor& weight,
                        const std::optional<Tensor>& bias, const ConvOptions& options,
                        const PerAxis& output_padding) {
  return conv_transpose("conv_transpose3d", input, weight, bias, options, output_padding);
}

Tensor interpolate(const Tensor& input, const InterpolateOptions& options) {
  const auto size = options.size.empty() ? std::nullopt : std::optional(options.size);
  if (options.antialias) {
    return dispatch("interpolate.antialias", input, size, options.scale_factor, options.mode,
                    options.align_corners, true);
  }
  return dispatch("interpolate", input, size, options.scale_factor, options.mode,
                  options.align_corners);
}

}  // namespace frit
