#include <frit/ops/windows.h>

#include "frontend/dispatch/dispatch.h"

namespace frit {
namespace {

using frontend::dispatch;
using frontend::dispatch_many;

std::tuple<Tensor, Tensor> as_pair(const std::vector<Tensor>& results) {
  return {results[0], results[1]};
}

std::vector<Tensor> max_pool(std::string_view op, const Tensor& input, const PerAxis& kernel_size,
                             const MaxPoolOptions& options) {
  return dispatch_many(op, input, kernel_size, options.stride, options.padding, options.dilation,
                       options.ceil_mode);
}

Tensor avg_pool(std::string_view op, const Tensor& input, const PerAxis& kernel_size,
                const AvgPoolOptions& options) {
  return dispatch(op, input, kernel_size, options.stride, options.padding, options.ceil_mode,
                  options.count_include_pad, options.divisor_override);
}

Tensor conv(std::string_view op, const Tensor& input, const Tensor& weight,
            const std::optional<Tensor>& bias, const ConvOptions& options) {
  return dispatch(op, input, weight, bias, options.stride, options.padding, options.dilation,
                  options.groups);
}

Tensor conv_transpose(std::string_view op, const Tensor& input, const Tensor& weight,
                      const std::optional<Tensor>& bias, const ConvOptions& options,
                      const PerAxis& output_padding) {
  return dispatch(op, input, weight, bias, options.stride, options.padding, output_padding,
                  options.groups, options.dilation);
}

}  // namespace

Tensor max_pool1d(const Tensor& input, const PerAxis& kernel_size, const MaxPoolOptions& options) {
  return max_pool("max_pool1d", input, kernel_size, options).front();
}

Tensor max_pool2d(const Tensor& input, const PerAxis& kernel_size, const MaxPoolOptions& options) {
  return max_pool("max_pool2d", input, kernel_size, options).front();
}

Tensor max_pool3d(const Tensor& input, const PerAxis& kernel_size, const MaxPoolOptions& options) {
  return max_pool("max_pool3d", input, kernel_size, options).front();
}

std::tuple<Tensor, Tensor> max_pool1d_with_indices(const Tensor& input, const PerAxis& kernel_size,
                                                   const MaxPoolOptions& options) {
  return as_pair(max_pool("max_pool1d_with_indices", input, kernel_size, options));
}

std::tuple<Tensor, Tensor> max_pool2d_with_indices(const Tensor& input, const PerAxis& kernel_size,
                                                   const MaxPoolOptions& options) {
  return as_pair(max_pool("max_pool2d_with_indices", input, kernel_size, options));
}

std::tuple<Tensor, Tensor> max_pool3d_with_indices(const Tensor& input, const PerAxis& kernel_size,
                                                   const MaxPoolOptions& options) {
  return as_pair(max_pool("max_pool3d_with_indices", input, kernel_size, options));
}

Tensor avg_pool1d(const Tensor& input, const PerAxis& kernel_size, const AvgPoolOptions& options) {
  return avg_pool("avg_pool1d", input, kernel_size, options);
}

Tensor avg_pool2d(const Tensor& input, const PerAxis& kernel_size, const AvgPoolOptions& options) {
  return avg_pool("avg_pool2d", input, kernel_size, options);
}

Tensor avg_pool3d(const Tensor& input, const PerAxis& kernel_size, const AvgPoolOptions& options) {
  return avg_pool("avg_pool3d", input, kernel_size, options);
}

Tensor adaptive_avg_pool1d(const Tensor& input, const PerAxis& output_size) {
  return dispatch("adaptive_avg_pool1d", input, output_size);
}

Tensor adaptive_avg_pool2d(const Tensor& input, const PerAxis& output_size) {
  return dispatch("adaptive_avg_pool2d", input, output_size);
}

Tensor adaptive_avg_pool3d(const Tensor& input, const PerAxis& output_size) {
  return dispatch("adaptive_avg_pool3d", input, output_size);
}

Tensor adaptive_max_pool1d(const Tensor& input, const PerAxis& output_size) {
  return dispatch("adaptive_max_pool1d", input, output_size);
}

Tensor adaptive_max_pool2d(const Tensor& input, const PerAxis& output_size) {
  return dispatch("adaptive_max_pool2d", input, output_size);
}

Tensor adaptive_max_pool3d(const Tensor& input, const PerAxis& output_size) {
  return dispatch("adaptive_max_pool3d", input, output_size);
}

std::tuple<Tensor, Tensor> adaptive_max_pool1d_with_indices(const Tensor& input,
                                                            const PerAxis& output_size) {
  return as_pair(dispatch_many("adaptive_max_pool1d_with_indices", input, output_size));
}

std::tuple<Tensor, Tensor> adaptive_max_pool2d_with_indices(const Tensor& input,
                                                            const PerAxis& output_size) {
  return as_pair(dispatch_many("adaptive_max_pool2d_with_indices", input, output_size));
}

std::tuple<Tensor, Tensor> adaptive_max_pool3d_with_indices(const Tensor& input,
                                                            const PerAxis& output_size) {
  return as_pair(dispatch_many("adaptive_max_pool3d_with_indices", input, output_size));
}

Tensor conv1d(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias,
              const ConvOptions& options) {
  return conv("conv1d", input, weight, bias, options);
}

Tensor conv2d(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias,
              const ConvOptions& options) {
  return conv("conv2d", input, weight, bias, options);
}

Tensor conv3d(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias,
              const ConvOptions& options) {
  return conv("conv3d", input, weight, bias, options);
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
  return dispatch("interpolate", input, size, options.scale_factor, options.mode,
                  options.align_corners);
}

Tensor grid_sample(const Tensor& input, const Tensor& grid, const GridSampleOptions& options) {
  return dispatch("grid_sample", input, grid, options.mode, options.padding_mode,
                  options.align_corners);
}

}  // namespace frit
