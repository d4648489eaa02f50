// Convolution, pooling and resampling.

#include <array>

#include "frontend/dispatch/dispatch.h"
#include "fuzz/bounds.h"
#include "fuzz/layers.h"
#include "fuzz/op_call.h"

namespace frit::fuzz {
namespace {

using Args = const Operands&;
using Count = std::int64_t;
using frontend::dispatch_many;

bool mentions(std::string_view op, std::string_view part) {
  return op.find(part) != std::string_view::npos;
}

Integers per_axis(Random& random, Count rank, std::initializer_list<Count> choices) {
  Integers values(rank, random.among(choices));
  for (Count& value : values) {
    value = random.one_in(4) ? random.among(choices) : value;
  }
  return values;
}

/// How to make [batch, channels, spatial axes...] of any tensor.
struct Images {
  /// The least size of each spatial axis.
  Integers least;
  /// The channels become a multiple of this.
  Count groups = 1;
  bool has_batch = true;
  bool channels_last = false;

  Tensor operator()(Args operands) const {
    const Count rank = std::ssize(least);
    Tensor x = with_rank(operands[0], rank + (has_batch ? 2 : 1));
    x = channels_last ? movedim(x, -1, -rank - 1) : x;
    for (Count axis = -rank - 1; axis < 0; ++axis) {
      const Size size = x.size(axis);
      const Size missing = axis < -rank ? (sym_max(size, 1) + groups - 1) / groups * groups - size
                                        : least[rank + axis] - size;
      if (missing > 0) {
        Sizes sizes = x.sizes();
        sizes.end()[axis] = missing;
        x = cat({x, ones(sizes, x.dtype())}, axis);
      }
    }
    return x;
  }
};

Slot pick_images(Draft& draft, Images images, bool needs_floats) {
  const Slot slot = pick_input(draft, needs_floats);
  images.channels_last = draft.random().one_in(2);
  return draft.keep({"images", {slot}, images, bounds::moves});
}

struct Geometry {
  Integers taps;
  Integers stride;
  Integers padding;
  Integers dilation;

  /// The least sizes that a window fits.
  [[nodiscard]] Integers least() const {
    Integers sizes;
    for (std::size_t axis = 0; axis < taps.size(); ++axis) {
      sizes.push_back(
          std::max<Count>((taps[axis] - 1) * dilation[axis] + 1 - 2 * padding[axis], 1));
    }
    return sizes;
  }

  void give_to(OpCall& call) const {
    call.value("kernel_size", Sizes(taps)).value("output_size", Sizes(taps));
    call.value("stride", Sizes(stride)).value("padding", Sizes(padding));
    call.value("dilation", Sizes(dilation));
  }
};

/// The 2 of "conv2d". An op that names no rank takes any.
Count spatial_rank(Random& random, std::string_view op) {
  const std::size_t digit = op.find_first_of("123");
  return digit == std::string_view::npos ? random.among({1, 1, 2, 2, 2, 2, 3}) : op[digit] - '0';
}

Geometry draw_geometry(Random& random, Count rank) {
  Geometry geometry;
  geometry.taps = rank == 3 ? per_axis(random, rank, {1, 2, 2, 3})
                            : per_axis(random, rank, {1, 2, 3, 3, 3, 4, 5, 7});
  geometry.stride = per_axis(random, rank, {1, 1, 1, 2, 2, 3});
  geometry.padding = per_axis(random, rank, {0, 0, 1, 1, 2, 3});
  geometry.dilation = per_axis(random, rank, {1, 1, 1, 1, 2, 3});
  return geometry;
}

struct Convolution {
  Geometry geometry;
  bool is_transposed;
  Integers output_padding;
  /// With 0, each channel is a group.
  Count groups;

  [[nodiscard]] Count groups_in(const Tensor& x) const {
    return groups == 0 ? Count(x.size(1)) : groups;
  }

  [[nodiscard]] Sizes weight_sizes(const Tensor& x, const Size& features) const {
    const Count count = groups_in(x);
    Sizes sizes =
        is_transposed ? Sizes{x.size(1), features} : Sizes{features * count, x.size(1) / count};
    sizes.insert(sizes.end(), geometry.taps.begin(), geometry.taps.end());
    return sizes;
  }

  [[nodiscard]] Step forward(Draft& draft, const std::string& op,
                             const std::vector<Slot>& operands) const {
    OpCall call(draft, op, operands[0]);
    geometry.give_to(call);
    call.tensor("weight", operands[1]).value("bias", std::nullopt);
    if (operands.size() > 2) {
      call.tensor("bias", operands[2]);
    }
    if (op.ends_with(".padding")) {
      call.value("padding", draft.random().one_in(4) ? "valid" : "same");
    }
    call.value("transposed", Scalar(is_transposed)).value("output_padding", Sizes(output_padding));
    call.derived("groups", [*this](Args x) { return Scalar(groups_in(x[0])); });
    return call.step(bounds::convolves);
  }

  [[nodiscard]] Tensors backward(const Tensor& gradient, const Tensor& x,
                                 const Tensor& weight) const {
    return dispatch_many("convolution_backward", gradient, x, weight, geometry.stride,
                         geometry.padding, geometry.dilation, is_transposed, output_padding,
                         groups_in(x));
  }
};

/// The first two operands of each step are the factors, which is what the bound reads.
Step convolution_backward(Draft& draft, const Convolution& layer, const Step& forward) {
  const Slot input = forward.operands[0];
  const Slot weight = forward.operands[1];
  const Slot gradient = gradient_of(draft, forward);
  if (draft.random().one_in(8)) {
    const auto apply = [=](Args x) { return layer.backward(x[0], x[1], x[2])[2]; };
    return {"convolution_backward_bias", {gradient, input, weight}, apply, bounds::sums};
  }
  if (draft.random().one_in(2)) {
    const auto apply = [=](Args x) { return layer.backward(x[0], x[2], x[1])[0]; };
    return {"convolution_backward_input", {gradient, weight, input}, apply, bounds::convolves};
  }
  const auto apply = [=](Args x) { return layer.backward(x[0], x[1], x[2])[1]; };
  return {"convolution_backward_weight", {gradient, input, weight}, apply, bounds::convolves};
}

Step grid_sampling(Draft& draft, Slot input, Count rank) {
  Random& random = draft.random();
  const GridSampleOptions options{.mode = random.among({"nearest", "bilinear", "bicubic"}),
                                  .padding_mode = random.among({"zeros", "border", "reflection"}),
                                  .align_corners = random.one_in(2)};
  const Integers outputs = per_axis(random, rank, {1, 2, 3, 9});
  const Slot grid = parameter(draft, input, [=](const Tensor& x) {
    Sizes sizes = outputs;
    sizes.insert(sizes.begin(), x.size(0));
    sizes.emplace_back(rank);
    return sizes;
  });
  const auto apply = [=](Args x) { return grid_sample(x[0], x[1] * 0.3, options); };
  return {"grid_sample_" + options.mode, {input, grid}, apply, bounds::blends};
}

}  // namespace

Step convolution(Draft& draft) {
  const std::string op = draft.op();
  Random& random = draft.random();
  const Count rank = spatial_rank(random, op);
  Convolution layer{
      .geometry = draw_geometry(random, rank),
      .is_transposed = op.starts_with("convolution") ? random.one_in(4) : mentions(op, "transpose"),
      .output_padding = Integers(rank),
      .groups = random.among({1, 1, 1, 1, 0, 0, 2, 3})};
  Integers least = layer.geometry.least();
  for (Count axis = 0; axis < rank && layer.is_transposed; ++axis) {
    layer.output_padding[axis] = random.between(0, layer.geometry.stride[axis] - 1);
    least[axis] = 1 + 2 * layer.geometry.padding[axis];
  }
  const Slot input = pick_images(draft, {least, std::max<Count>(layer.groups, 1)}, false);
  // In each group. With 0, as many as it has channels.
  const Count count =
      layer.groups == 0 ? random.among({1, 1, 2}) : random.among({0, 0, 1, 2, 5, 8, 17, 32});
  const auto features = [=](const Tensor& x) {
    return count == 0 ? x.size(1) / layer.groups_in(x) : Size(count);
  };
  std::vector operands{input, parameter(draft, input, [=](const Tensor& x) {
                         return layer.weight_sizes(x, features(x));
                       })};
  if (random.one_in(2)) {
    operands.push_back(parameter(
        draft, input, [=](const Tensor& x) { return Sizes{features(x) * layer.groups_in(x)}; }));
  }
  if (op == "convolution_backward") {
    return convolution_backward(draft, layer, layer.forward(draft, "convolution", operands));
  }
  return with_epilogue(draft, layer.forward(draft, op, operands), -rank - 1);
}

Step pooling(Draft& draft) {
  const std::string op = draft.op();
  Random& random = draft.random();
  const Count rank = spatial_rank(random, op);
  const bool is_max = mentions(op, "max");
  Geometry geometry = draw_geometry(random, rank);
  for (Count axis = 0; axis < rank; ++axis) {
    geometry.padding[axis] = std::min(geometry.padding[axis], geometry.taps[axis] / 2);
    geometry.dilation[axis] = is_max ? geometry.dilation[axis] : 1;
  }
  const Integers least = op.starts_with("adaptive") ? Integers(rank, 1) : geometry.least();
  const Slot input = pick_images(draft, {least, 1, !random.one_in(4)}, !is_max);
  const Scalar ceil_mode = random.one_in(3);
  const auto call_of = [&](const std::string& name, Slot first) {
    OpCall call(draft, name, first);
    geometry.give_to(call);
    call.value("ceil_mode", ceil_mode);
    if (!random.one_in(6)) {
      call.value("divisor_override", std::nullopt);
    }
    return is_max ? call.without_negative_zero() : call;
  };
  const ErrorBound bound = is_max ? bounds::exact : bounds::pools;
  if (!op.ends_with("_backward")) {
    return call_of(op, input).step(bound);
  }
  const std::string forward = op.substr(0, op.find("pool") + 6) + (is_max ? "_with_indices" : "");
  OpCall call = call_of(op, gradient_of(draft, call_of(forward, input).result(0).step(bound)));
  call.tensor("input", input);
  if (is_max) {
    call.tensor("indices", draft.keep(call_of(forward, input).result(1).step(bound)));
  }
  return call.step(is_max ? bounds::pools : bounds::spreads);
}

Step resampling(Draft& draft) {
  Random& random = draft.random();
  const Count rank = random.among({1, 2, 2, 2, 3});
  const Slot input = pick_images(draft, {Integers(rank, 2)}, true);
  if (draft.op() == "grid_sample") {
    return grid_sampling(draft, input, rank);
  }
  const char* linear = std::array{"linear", "bilinear", "trilinear"}[rank - 1];
  InterpolateOptions options{
      .mode = random.among({"nearest", "nearest-exact", linear, linear, "bicubic", "area"})};
  if (random.one_in(2)) {
    options.size = Sizes(per_axis(random, rank, {1, 2, 3, 8, 13}));
  } else {
    options.scale_factor = random.among({0.5, 1.0, 1.1, 1.5, 2.0, 2.01});
  }
  const bool is_nearest = options.mode.starts_with("nearest");
  const bool is_area = options.mode == "area";
  if (!is_nearest && !is_area) {
    options.align_corners = random.one_in(2);
  }
  const ErrorBound bound = is_area ? bounds::pools : bounds::blends;
  return {"interpolate_" + options.mode,
          {input},
          [=](Args x) { return interpolate(x[0], options); },
          is_nearest ? bounds::moves : bound};
}

Step resampling_gradient(Draft& draft) {
  Random& random = draft.random();
  const Count rank = random.among({1, 2, 2, 2, 3});
  const Slot gradient = pick_images(draft, {Integers(rank, 1)}, true);
  OpCall call(draft, draft.op(), gradient);
  if (draft.op().ends_with("_pad_backward")) {
    const Integers padding = per_axis(random, 2 * rank, {0, 0, 1, 2, -1});
    call.value("padding", Sizes(padding)).derived("input", [=](Args x) {
      Sizes sizes = x[0].sizes();
      for (Count pair = 0; pair < rank; ++pair) {
        sizes.end()[-1 - pair] = sizes.end()[-1 - pair] - padding[2 * pair] - padding[2 * pair + 1];
      }
      return zeros(sizes, x[0].dtype());
    });
    return call.step(bounds::pools);
  }
  const char* linear = std::array{"linear", "bilinear", "trilinear"}[rank - 1];
  call.value("mode", random.among({"nearest", "nearest-exact", linear, linear, "bicubic"}));
  call.derived("input_size", [spatial = per_axis(random, rank, {1, 2, 3, 8})](Args x) {
    Sizes sizes{x[0].size(0), x[0].size(1)};
    sizes.insert(sizes.end(), spatial.begin(), spatial.end());
    return sizes;
  });
  return call.step(bounds::spreads);
}

}  // namespace frit::fuzz
