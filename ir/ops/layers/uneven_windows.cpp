// Ops whose windows are not evenly spaced: antialiased resizing and fractional max pooling.

#include "ir/ops/call.h"
#include "ir/ops/layers/windows.h"
#include "ir/ops/names.h"
#include "ir/ops/promotion.h"
#include "ir/ops/rows.h"

namespace frit::ir {
namespace {

/// A mode without antialiasing whose results have the same type.
std::string plain_mode(const std::string& mode) {
  if (mode != "bilinear" && mode != "bicubic" && mode != "lanczos") {
    fail(Error::Kind::argument, "antialiasing needs mode bilinear, bicubic or lanczos, got {:?}",
         mode);
  }
  return "bicubic";
}

TensorType interpolate(TensorType input, const std::optional<Shape>& size,
                       std::optional<double> factor, const std::string& mode,
                       std::optional<bool> align_corners, bool antialias) {
  const DType dtype = input.dtype;
  input.dtype = antialias && dtype == DType::u8 ? DType::f32 : dtype;
  const auto plain = make_call<TensorType>("interpolate", input, size, factor,
                                           antialias ? plain_mode(mode) : mode, align_corners);
  TensorType result = plain.op->rule(plain).types.front();
  result.dtype = dtype;
  return result;
}

TensorType antialiased_backward(const TensorType& gradient, const Shape& input_size,
                                const std::string& mode) {
  const auto plain =
      make_call<TensorType>("upsample_backward", gradient, input_size, plain_mode(mode));
  return plain.op->rule(plain).types.front();
}

template <std::int64_t rank>
std::vector<TensorType> fractional_max_pool(const TensorType& input, const Shape& kernel_size,
                                            const Shape& output_size, const TensorType& samples) {
  require_floating(input.dtype);
  if (input.rank() != rank + 1 && input.rank() != rank + 2) {
    fail(Error::Kind::shape, "the input must have rank {} or {}", rank + 1, rank + 2);
  }
  Shape sizes(input.sizes.begin(), input.sizes.end() - rank);
  if (samples.dtype != input.dtype || samples.rank() != 3 ||
      guard_less(samples.sizes[0], sizes.size() == 2 ? sizes.front() : 1) ||
      !guard_equal(samples.sizes[1], sizes.back()) || !guard_equal(samples.sizes[2], rank)) {
    fail(Error::Kind::shape, "random_samples must be [batch, channels, {}], of the input's dtype",
         rank);
  }
  const Shape taps = per_axis("kernel_size", kernel_size, rank);
  const Shape counts = per_axis("output_size", output_size, rank);
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    const SymInt& size = input.sizes[input.rank() - rank + axis];
    if (guard_value(taps[axis]) < 1 || guard_less(counts[axis], 1) ||
        guard_less(size, counts[axis] + taps[axis] - 1)) {
      fail(Error::Kind::shape, "{} windows of {} do not fit an axis of size {}",
           example_of(counts[axis]), example_of(taps[axis]), example_of(size));
    }
    sizes.push_back(counts[axis]);
  }
  return {TensorType::contiguous(input.dtype, sizes), TensorType::contiguous(DType::i64, sizes)};
}

}  // namespace

std::vector<OpRow> uneven_window_rows() {
  const std::string pooling =
      "(Tensor input, int[] kernel_size, int[] output_size, Tensor random_samples) "
      "-> (Tensor values, Tensor indices)";
  return {
      // The scales, where they are given, space the windows in place of the ratio of the sizes.
      {"interpolate.antialias(Tensor input, int[]? size=None, float? scale_factor=None, "
       "str mode=\"nearest\", bool? align_corners=None, *, bool antialias, float? scales_h=None, "
       "float? scales_w=None) -> Tensor",
       rule<interpolate>,
       {.names = leading_names}},
      {"upsample_antialiased_backward(Tensor grad_output, int[] input_size, str mode, "
       "bool align_corners=False, float? scales_h=None, float? scales_w=None) -> Tensor",
       rule<antialiased_backward>},
      {"fractional_max_pool2d" + pooling, rule<fractional_max_pool<2>>},
      {"fractional_max_pool3d" + pooling, rule<fractional_max_pool<3>>},
  };
}

}  // namespace frit::ir
