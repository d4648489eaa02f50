#pragma once

#include <frit/tensor.h>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <tuple>
#include <utility>

// Pooling, convolution and resampling. An input is [batch, channels, spatial axes...]; pooling and
// convolution also take one without the batch.
namespace frit {

/// A number for each spatial axis, `{3, 5}`, or one for them all, `3`.
class PerAxis : public Sizes {
 public:
  PerAxis() = default;
  template <detail::SizeLike Number>
  PerAxis(const Number& for_all) : Sizes(1, Size(for_all)) {}
  PerAxis(std::initializer_list<Size> values) : Sizes(values) {}
  PerAxis(Sizes values) : Sizes(std::move(values)) {}
};

struct MaxPoolOptions {
  /// By default, the kernel size.
  PerAxis stride = {};
  /// At most half the kernel size.
  PerAxis padding = 0;
  PerAxis dilation = 1;
  /// Keeps a last window that fits only in part.
  bool ceil_mode = false;
};

/// A window that holds NaN gives NaN.
Tensor max_pool1d(const Tensor& input, const PerAxis& kernel_size,
                  const MaxPoolOptions& options = {});
Tensor max_pool2d(const Tensor& input, const PerAxis& kernel_size,
                  const MaxPoolOptions& options = {});
Tensor max_pool3d(const Tensor& input, const PerAxis& kernel_size,
                  const MaxPoolOptions& options = {});

/// The values, and their indices into the flattened spatial axes. A tie goes to the first element,
/// and a tie between NaNs to the last.
std::tuple<Tensor, Tensor> max_pool1d_with_indices(const Tensor& input, const PerAxis& kernel_size,
                                                   const MaxPoolOptions& options = {});
std::tuple<Tensor, Tensor> max_pool2d_with_indices(const Tensor& input, const PerAxis& kernel_size,
                                                   const MaxPoolOptions& options = {});
std::tuple<Tensor, Tensor> max_pool3d_with_indices(const Tensor& input, const PerAxis& kernel_size,
                                                   const MaxPoolOptions& options = {});

struct AvgPoolOptions {
  /// By default, the kernel size.
  PerAxis stride = {};
  /// At most half the kernel size.
  PerAxis padding = 0;
  bool ceil_mode = false;
  bool count_include_pad = true;
  std::optional<std::int64_t> divisor_override = {};
};

Tensor avg_pool1d(const Tensor& input, const PerAxis& kernel_size,
                  const AvgPoolOptions& options = {});
Tensor avg_pool2d(const Tensor& input, const PerAxis& kernel_size,
                  const AvgPoolOptions& options = {});
Tensor avg_pool3d(const Tensor& input, const PerAxis& kernel_size,
                  const AvgPoolOptions& options = {});

/// The windows divide each axis into `output_size` parts, rounded outward.
Tensor adaptive_avg_pool1d(const Tensor& input, const PerAxis& output_size);
Tensor adaptive_avg_pool2d(const Tensor& input, const PerAxis& output_size);
Tensor adaptive_avg_pool3d(const Tensor& input, const PerAxis& output_size);
Tensor adaptive_max_pool1d(const Tensor& input, const PerAxis& output_size);
Tensor adaptive_max_pool2d(const Tensor& input, const PerAxis& output_size);
Tensor adaptive_max_pool3d(const Tensor& input, const PerAxis& output_size);
std::tuple<Tensor, Tensor> adaptive_max_pool1d_with_indices(const Tensor& input,
                                                            const PerAxis& output_size);
std::tuple<Tensor, Tensor> adaptive_max_pool2d_with_indices(const Tensor& input,
                                                            const PerAxis& output_size);
std::tuple<Tensor, Tensor> adaptive_max_pool3d_with_indices(const Tensor& input,
                                                            const PerAxis& output_size);

/// The values and the indices of windows that are spaced at random. The samples are between 0 and
/// 1, and have the sizes [batch, channels, spatial axes].
std::tuple<Tensor, Tensor> fractional_max_pool2d(const Tensor& input, const PerAxis& kernel_size,
                                                 const PerAxis& output_size,
                                                 const Tensor& random_samples);
std::tuple<Tensor, Tensor> fractional_max_pool3d(const Tensor& input, const PerAxis& kernel_size,
                                                 const PerAxis& output_size,
                                                 const Tensor& random_samples);

struct ConvOptions {
  PerAxis stride = 1;
  PerAxis padding = 0;
  PerAxis dilation = 1;
  std::int64_t groups = 1;
};

/// The weight is [output channels, input channels / groups, kernel sizes...].
Tensor conv1d(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias = {},
              const ConvOptions& options = {});
Tensor conv2d(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias = {},
              const ConvOptions& options = {});
Tensor conv3d(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias = {},
              const ConvOptions& options = {});

/// The weight is [input channels, output channels / groups, kernel sizes...].
Tensor conv_transpose1d(const Tensor& input, const Tensor& weight,
                        const std::optional<Tensor>& bias = {}, const ConvOptions& options = {},
                        const PerAxis& output_padding = 0);
Tensor conv_transpose2d(const Tensor& input, const Tensor& weight,
                        const std::optional<Tensor>& bias = {}, const ConvOptions& options = {},
                        const PerAxis& output_padding = 0);
Tensor conv_transpose3d(const Tensor& input, const Tensor& weight,
                        const std::optional<Tensor>& bias = {}, const ConvOptions& options = {},
                        const PerAxis& output_padding = 0);

/// Give either `size` or `scale_factor`.
struct InterpolateOptions {
  PerAxis size = {};
  std::optional<double> scale_factor = {};
  /// "nearest", "nearest-exact", "linear", "bilinear", "trilinear", "bicubic" or "area".
  std::string mode = "nearest";
  std::optional<bool> align_corners = {};
  /// Filters what it shrinks, as Pillow does. The mode is "bilinear", "bicubic" or "lanczos".
  bool antialias = false;
};

Tensor interpolate(const Tensor& input, const InterpolateOptions& options);

struct GridSampleOptions {
  /// "nearest", "bilinear" or "bicubic".
  std::string mode = "bilinear";
  /// "zeros", "border" or "reflection".
  std::string padding_mode = "zeros";
  bool align_corners = false;
};

/// Reads the input at the points of a grid [batch, height, width, 2] or [batch, depth, height,
/// width, 3]. Coordinates run from -1 to 1, and the first is along the input's last axis.
Tensor grid_sample(const Tensor& input, const Tensor& grid, const GridSampleOptions& options = {});

}  // namespace frit
