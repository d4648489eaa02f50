// Ops that read a tensor between its elements.

#include "ir/ops/layers/resampling.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "ir/base/dtypes.h"
#include "ir/ops/axes.h"
#include "ir/ops/layers/windows.h"
#include "ir/ops/names.h"
#include "ir/ops/promotion.h"
#include "ir/ops/rows.h"
#include "ir/types/layout.h"

namespace frit::ir {
namespace {

struct Mode {
  std::string_view name;
  Sampling sampling;
  /// The rank of input that `interpolate` takes, or 0 for any.
  std::int64_t rank;
};

constexpr auto modes = std::to_array<Mode>({
    {"nearest", Sampling::nearest, 0},
    {"nearest-exact", Sampling::nearest_exact, 0},
    {"linear", Sampling::linear, 3},
    {"bilinear", Sampling::linear, 4},
    {"trilinear", Sampling::linear, 5},
    {"bicubic", Sampling::cubic, 4},
    {"area", Sampling::area, 0},
});

const Mode& mode_named(std::string_view name) {
  const auto* found = std::ranges::find(modes, name, &Mode::name);
  if (found == modes.end()) {
    fail(Error::Kind::argument,
         "mode must be nearest, nearest-exact, linear, bilinear, trilinear, bicubic or area, "
         "got {:?}",
         name);
  }
  return *found;
}

/// Stays symbolic for factors such as 2 and 0.75, whose products a float holds exactly.
SymInt scaled(const SymInt& size, double factor) {
  constexpr std::int64_t denominator = 1024;
  constexpr double largest = 1e6;
  if (!(factor > 0 && factor <= largest)) {
    fail(Error::Kind::argument, "scale_factor must be above 0 and at most {}, got {}", largest,
         factor);
  }
  if (const double numerator = factor * denominator; numerator == std::floor(numerator)) {
    return floor_div(size * static_cast<std::int64_t>(numerator), denominator);
  }
  return static_cast<std::int64_t>(std::min(static_cast<double>(guard_value(size)) * factor, 9e18));
}

void check_mode(const TensorType& input, const Mode& mode, std::optional<bool> align_corners) {
  if (input.rank() < 3 || input.rank() > 5) {
    fail(Error::Kind::shape, "the input must have a rank from 3 to 5");
  }
  if (mode.rank != 0 && mode.rank != input.rank()) {
    fail(Error::Kind::shape, "mode {} takes an input of rank {}", mode.name, mode.rank);
  }
  if (align_corners && mode.rank == 0) {
    fail(Error::Kind::argument, "align_corners does not apply to mode {}", mode.name);
  }
  if (input.dtype != DType::u8 || mode.sampling > Sampling::nearest_exact) {
    require_floating(input.dtype);
  }
}

TensorType interpolate(const TensorType& input, const std::optional<Shape>& size,
                       std::optional<double> scale_factor, const std::string& name,
                       std::optional<bool> align_corners) {
  const Mode& mode = mode_named(name);
  check_mode(input, mode, align_corners);
  require_nonempty(input, 1);
  if (size.has_value() == scale_factor.has_value()) {
    fail(Error::Kind::argument, "takes exactly one of size and scale_factor");
  }
  const Shape given = size ? per_axis("size", *size, input.rank() - 2) : Shape{};
  Shape sizes = input.sizes;
  for (std::int64_t axis = 2; axis < input.rank(); ++axis) {
    sizes[axis] = scale_factor ? scaled(sizes[axis], *scale_factor) : given[axis - 2];
    if (mode.sampling != Sampling::area && guard_less(sizes[axis], 1)) {
      fail(Error::Kind::shape, "the result's sizes must be positive, got {} for axis {}",
           example_of(sizes[axis]), axis);
    }
  }
  if (mode.sampling == Sampling::area) {
    const std::string pool = fmt::format("adaptive_avg_pool{}d", input.rank() - 2);
    const Shape pooled(sizes.begin() + 2, sizes.end());
    return infer(make_call<TensorType>(pool, input, pooled)).types.at(0);
  }
  const Axes order = channels_last_order(input).value_or(axis_range(0, input.rank()));
  return TensorType::dense(input.dtype, sizes, order);
}

TensorType upsample_backward(const TensorType& gradient, const Shape& input_size,
                             const std::string& name) {
  const Mode& mode = mode_named(name);
  if (mode.sampling == Sampling::area) {
    fail(Error::Kind::argument, "does not take mode area, whose gradient is that of a pooling");
  }
  require_floating(gradient.dtype);
  check_mode(gradient, mode, std::nullopt);
  if (std::ssize(input_size) != gradient.rank() || !guard_equal(input_size[0], gradient.sizes[0]) ||
      !guard_equal(input_size[1], gradient.sizes[1])) {
    fail(Error::Kind::shape, "input_size must have the gradient's rank, batch and channels");
  }
  const TensorType result = TensorType::contiguous(gradient.dtype, input_size);
  require_nonempty(gradient, 2);
  require_nonempty(result, 2);
  return result;
}

template <bool is_reflected>
TensorType pad_backward(const TensorType& gradient, const TensorType& input, const Shape& padding) {
  require_floating_or_complex(gradient.dtype);
  const char* mode = is_reflected ? "reflect" : "replicate";
  const TensorType padded = infer(make_call<TensorType>("pad", input, padding, mode)).types.at(0);
  if (!std::ranges::equal(gradient.sizes, padded.sizes, guard_equal)) {
    fail(Error::Kind::shape, "the gradient must have the sizes {}", example_text(padded.sizes));
  }
  return TensorType::contiguous(gradient.dtype, input.sizes);
}

TensorType grid_sample(const TensorType& input, const TensorType& grid, const std::string& mode,
                       const std::string& padding_mode) {
  parse_outside(padding_mode);
  if (mode != "nearest" && mode != "bilinear" && mode != "bicubic") {
    fail(Error::Kind::argument, "mode must be nearest, bilinear or bicubic, got {:?}", mode);
  }
  require_floating(input.dtype);
  if (grid.dtype != input.dtype) {
    fail(Error::Kind::dtype, "the input and the grid must have one dtype");
  }
  if ((input.rank() != 4 && input.rank() != 5) || grid.rank() != input.rank()) {
    fail(Error::Kind::shape, "the input and the grid must have one rank, 4 or 5");
  }
  if (!guard_equal(grid.sizes[0], input.sizes[0]) ||
      !guard_equal(grid.sizes.back(), input.rank() - 2)) {
    fail(Error::Kind::shape, "the grid must have the input's batch size, and a last size of {}",
         input.rank() - 2);
  }
  require_nonempty(input, 2);
  Shape sizes(grid.sizes.begin(), grid.sizes.end() - 1);
  sizes.insert(sizes.begin() + 1, input.sizes[1]);
  return TensorType::contiguous(input.dtype, sizes);
}

}  // namespace

Sampling parse_sampling(std::string_view mode) {
  return mode_named(mode).sampling;
}

Outside parse_outside(std::string_view padding_mode) {
  constexpr auto names = std::to_array<std::string_view>({"zeros", "border", "reflection"});
  const auto* found = std::ranges::find(names, padding_mode);
  if (found == names.end()) {
    fail(Error::Kind::argument, "padding_mode must be zeros, border or reflection, got {:?}",
         padding_mode);
  }
  return static_cast<Outside>(found - names.begin());
}

std::vector<OpRow> resampling_rows() {
  return {
      {"interpolate(Tensor input, int[]? size=None, float? scale_factor=None, "
       "str mode=\"nearest\", bool? align_corners=None) -> Tensor",
       rule<interpolate>,
       {.names = leading_names}},
      // The gradient of `interpolate`. The scale factors are those of the last three axes.
      {"upsample_backward(Tensor grad_output, int[] input_size, str mode, "
       "bool align_corners=False, float? scales_d=None, float? scales_h=None, "
       "float? scales_w=None) -> Tensor",
       rule<upsample_backward>},
      {"replication_pad_backward(Tensor grad_output, Tensor input, int[] padding) -> Tensor",
       rule<pad_backward<false>>},
      {"reflection_pad_backward(Tensor grad_output, Tensor input, int[] padding) -> Tensor",
       rule<pad_backward<true>>},
      {"grid_sample(Tensor input, Tensor grid, str mode=\"bilinear\", str padding_mode=\"zeros\", "
       "bool? align_corners=None) -> Tensor",
       rule<grid_sample>,
       {.names = leading_names}},
  };
}

}  // namespace frit::ir
