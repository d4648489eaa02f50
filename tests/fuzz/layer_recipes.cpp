// The layers of models: products, attention, convolution, pooling and resampling. Each recipe
// shapes some tensor to suit, gives it parameters, and may follow the layer with what models put
// there.

#include <cmath>
#include <map>
#include <thread>

#include "frontend/dispatch.h"
#include "fuzz/bounds.h"
#include "fuzz/generator.h"

namespace frit::fuzz {
namespace {

using Args = const Operands&;
using Count = std::int64_t;
using frontend::dispatch;
using frontend::dispatch_many;

// Parameters.

/// What parameters are cut from. It holds no -0, since a sum may start from a bias or from +0.
const Tensor& pool_of(DType dtype, bool has_special_values) {
  static std::map<std::pair<DType, bool>, Tensor> pools;
  Tensor& pool = pools[{dtype, has_special_values}];
  if (!pool.defined()) {
    const Call call{.inputs = {{.dtype = dtype, .sizes = {max_elements + 64}, .order = {0}}},
                    .special_rarity = has_special_values ? 300 : 0};
    pool = make_arguments(call).tensors[0] + zeros({}, dtype);
  }
  return pool;
}

/// One copy for each GPU, so that parameters overlap there as they do on the CPU.
Tensor pool_on(Device device, const Tensor& pool) {
  if (!device.is_gpu()) {
    return pool;
  }
  static std::map<std::pair<const Tensor*, std::string>, Tensor> copies;
  Tensor& copy = copies[{&pool, to_string(device)}];
  if (!copy.defined()) {
    // This thread may be tracing, and would only record the move.
    std::thread([&] { copy = pool.to(device); }).join();
  }
  return copy;
}

/// A captured tensor in the dtype of `like`, whose sizes follow from it.
Slot parameter(Draft& draft, Slot like, const std::function<Sizes(const Tensor&)>& sizes_for) {
  const Tensor* pool = &pool_of(draft.dtype(like), draft.random().one_in(8));
  const Count start = draft.random().between(0, 64);
  const auto apply = [=](Args x) {
    const Sizes sizes = sizes_for(x[0]);
    Size count = 1;
    for (const Size& size : sizes) {
      count = count * size;
    }
    return view(narrow(pool_on(x[0].device(), *pool), 0, start, count), sizes);
  };
  return draft.keep({.name = "parameter",
                     .operands = {like},
                     .apply = apply,
                     .bound = bounds::independent,
                     .is_parameter = true});
}

/// One for each index along an axis of `like`, which is counted from the end.
Slot parameter_along(Draft& draft, Slot like, Count axis) {
  return parameter(draft, like, [=](const Tensor& x) {
    Sizes sizes(-axis, Size(1));
    sizes.front() = x.size(axis);
    return sizes;
  });
}

/// Mostly of floats, as other dtypes seldom reach these layers.
Slot pick_input(Draft& draft, bool needs_floats) {
  const Slot slot = draft.pick([](const Tensor& x) { return x.rank() > 0; });
  if (is_floating(draft.dtype(slot)) || (!needs_floats && draft.random().one_in(4))) {
    return slot;
  }
  return draft.keep({"to", {slot}, [](Args x) { return to(x[0], DType::f32); }, bounds::exact});
}

// What follows a layer.

Step one_more(Draft& draft, Slot made, Slot source, Count feature_axis) {
  const auto add = [](Args x) { return x[0] + x[1]; };
  const auto multiply = [](Args x) { return x[0] * x[1]; };
  const auto alike = [&] {
    return draft.random().one_in(2)
               ? parameter(draft, made, &Tensor::sizes)
               : draft.pick_with(made, [](const Tensor& left, const Tensor& right) {
                   return left.sizes() == right.sizes();
                 });
  };
  switch (draft.random().between(0, 12)) {
    case 0:
    case 1:
      return {"relu", {made}, [](Args x) { return relu(x[0]); }, bounds::moves};
    case 2:
      return {"gelu", {made}, [](Args x) { return gelu(x[0] / 64); }, bounds::transcendental};
    case 3:
      return {"mul_number", {made}, [](Args x) { return x[0] * x.number; }, bounds::exact};
    case 4:
      return {"add_bias", {made, parameter_along(draft, made, feature_axis)}, add, bounds::adds};
    case 5: {
      const Count axis = -draft.random().between(1, std::max<Count>(draft.rank(made), 1));
      return {"scale", {made, parameter_along(draft, made, axis)}, multiply, bounds::multiplies};
    }
    case 6:
      return {"add_source", {made, source}, add, bounds::adds};
    case 7:
      return {"add_residual", {made, alike()}, add, bounds::adds};
    case 8:
      return {"gate", {made, alike()}, multiply, bounds::multiplies};
    case 9:
      return {"add_", {source, made}, [](Args x) { return add_(x[0], x[1]); }, bounds::exact, true};
    case 10: {
      const DType dtype = draft.random().among(dtypes);
      return {"to", {made}, [=](Args x) { return to(x[0], dtype); }, bounds::exact};
    }
    case 11:
      return {"clone_transposed",
              {made},
              [](Args x) { return contiguous(transpose(x[0], 0, -1)); },
              bounds::moves};
    default:
      return {"tril", {made}, [](Args x) { return tril(x[0]); }, bounds::moves};
  }
}

/// Up to four pointwise steps on the result of `layer`, whose first operand is its source.
Step with_epilogue(Draft& draft, Step layer, Count feature_axis) {
  const Slot source = layer.operands.front();
  for (Count left = draft.random().between(0, 4); left > 0; --left) {
    layer = one_more(draft, draft.keep(layer), source, feature_axis);
  }
  return layer;
}

std::optional<Tensor> third(Args x) {
  return x.size() > 2 ? std::optional(x[2]) : std::nullopt;
}

Step dense_product(Draft& draft, Slot input) {
  Random& random = draft.random();
  // With 0, there are as many features as before, so that the source can be added.
  const Count count = random.among({0, 0, 0, 1, 3, 8, 16, 17, 33, 48, 70, 100});
  const auto features = [=](const Tensor& x) { return count == 0 ? x.size(-1) : Size(count); };
  const Count form = random.between(0, 4);
  const bool is_linear = form < 2;
  const bool is_batched = form == 2;
  std::vector operands{input, parameter(draft, input, [=](const Tensor& x) {
                         Sizes sizes{x.size(-1), features(x)};
                         if (is_batched && x.rank() > 2) {
                           sizes.insert(sizes.begin(), x.size(-3));
                         }
                         return is_linear ? Sizes{sizes[1], sizes[0]} : sizes;
                       })};
  if (form == 0 || form == 4) {
    operands.push_back(
        parameter(draft, input, [=](const Tensor& x) { return Sizes{features(x)}; }));
  }
  if (is_linear) {
    return {"linear", operands, [](Args x) { return linear(x[0], x[1], third(x)); },
            bounds::contracts};
  }
  if (form < 4) {
    return {"matmul", operands, [](Args x) { return matmul(x[0], x[1]); }, bounds::contracts};
  }
  const double beta = random.among({1, 1, 0, -1});
  const double alpha = random.among({1, 1, -1});
  const auto apply = [=](Args x) {
    // Negative factors could make either zero.
    return addmm(x[2], flatten(unsqueeze(x[0], 0), 0, -2), x[1], beta, alpha) + 0;
  };
  return {"addmm", operands, apply, bounds::contracts};
}

// Windows.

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
    Tensor x = operands[0];
    const Count wanted = rank + (has_batch ? 2 : 1);
    while (x.rank() < wanted) {
      x = unsqueeze(x, 0);
    }
    x = flatten(x, 0, x.rank() - wanted);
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
};

Geometry draw_geometry(Random& random, Count rank) {
  Geometry geometry;
  geometry.taps = rank == 3 ? per_axis(random, rank, {1, 2, 2, 3})
                            : per_axis(random, rank, {1, 2, 3, 3, 3, 4, 5, 7});
  geometry.stride = per_axis(random, rank, {1, 1, 1, 2, 2, 3});
  geometry.padding = per_axis(random, rank, {0, 0, 1, 1, 2, 3});
  geometry.dilation = per_axis(random, rank, {1, 1, 1, 1, 2, 3});
  return geometry;
}

/// A gradient for the result of `forward`, which is kept.
Slot gradient_of(Draft& draft, const Step& forward) {
  return parameter(draft, draft.keep(forward), &Tensor::sizes);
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

  [[nodiscard]] Tensor forward(Args x) const {
    return dispatch("convolution", x[0], x[1], third(x), geometry.stride, geometry.padding,
                    geometry.dilation, is_transposed, output_padding, groups_in(x[0]));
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
  if (draft.random().one_in(2)) {
    const auto apply = [=](Args x) { return layer.backward(x[0], x[2], x[1])[0]; };
    return {"convolution_backward_input", {gradient, weight, input}, apply, bounds::convolves};
  }
  const auto apply = [=](Args x) { return layer.backward(x[0], x[1], x[2])[1]; };
  return {"convolution_backward_weight", {gradient, input, weight}, apply, bounds::convolves};
}

Step max_pooling(Draft& draft, const Geometry& geometry, const std::string& suffix) {
  Random& random = draft.random();
  const Slot input = pick_images(draft, {geometry.least(), 1, !random.one_in(4)}, false);
  const bool ceil_mode = random.one_in(3);
  const std::string name = "max_pool" + suffix + "_with_indices";
  const auto both = [=](const Tensor& x) {
    return dispatch_many(name, x, geometry.taps, geometry.stride, geometry.padding,
                         geometry.dilation, ceil_mode);
  };
  // Which of two zeros is the greater is not specified.
  Step values{name, {input}, [=](Args x) { return both(x[0])[0] + 0; }, bounds::moves};
  if (random.one_in(2)) {
    return values;
  }
  Step indices{name + "[1]", {input}, [=](Args x) { return both(x[0])[1]; }, bounds::exact};
  const Slot gradient = gradient_of(draft, values);
  if (suffix == "1d" || random.one_in(2)) {
    return indices;
  }
  const auto apply = [=](Args x) {
    return dispatch(name + "_backward", x[0], x[1], geometry.taps, geometry.stride,
                    geometry.padding, geometry.dilation, ceil_mode, x[2]);
  };
  return {name + "_backward", {gradient, input, draft.keep(indices)}, apply, bounds::pools};
}

Step average_pooling(Draft& draft, Geometry geometry, const std::string& suffix) {
  Random& random = draft.random();
  geometry.dilation.assign(geometry.dilation.size(), 1);
  const Slot input = pick_images(draft, {geometry.least(), 1, !random.one_in(4)}, true);
  const bool ceil_mode = random.one_in(3);
  const bool counts_padding = random.one_in(2);
  const auto divisor = random.one_in(6) ? std::optional<Count>(3) : std::nullopt;
  const std::string name = "avg_pool" + suffix;
  const auto call = [=](const std::string& op, const auto&... tensors) {
    return dispatch(op, tensors..., geometry.taps, geometry.stride, geometry.padding, ceil_mode,
                    counts_padding, divisor);
  };
  Step forward{name, {input}, [=](Args x) { return call(name, x[0]); }, bounds::pools};
  if (suffix == "1d" || !random.one_in(4)) {
    return forward;
  }
  const auto apply = [=](Args x) { return call(name + "_backward", x[0], x[1]); };
  return {name + "_backward", {gradient_of(draft, forward), input}, apply, bounds::blends};
}

Step adaptive_pooling(Draft& draft, const Integers& sizes, const std::string& suffix) {
  const Slot input = pick_images(draft, {Integers(sizes.size(), 1)}, true);
  if (draft.random().one_in(2)) {
    const std::string name = "adaptive_avg_pool" + suffix;
    return {name, {input}, [=](Args x) { return dispatch(name, x[0], sizes); }, bounds::pools};
  }
  const std::string name = "adaptive_max_pool" + suffix + "_with_indices";
  const Count result = draft.random().between(0, 1);
  const auto apply = [=](Args x) { return dispatch_many(name, x[0], sizes)[result] + 0; };
  return {name, {input}, apply, bounds::exact};
}

Step grid_sampling(Draft& draft, Slot input, Count rank) {
  Random& random = draft.random();
  const GridSampleOptions options{.mode = random.among({"nearest", "bilinear", "bicubic"}),
                                  .padding_mode = random.among({"zeros", "border", "reflection"}),
                                  .align_corners = random.one_in(2)};
  const Integers places = per_axis(random, rank, {1, 2, 3, 9});
  const Slot grid = parameter(draft, input, [=](const Tensor& x) {
    Sizes sizes = places;
    sizes.insert(sizes.begin(), x.size(0));
    sizes.emplace_back(rank);
    return sizes;
  });
  const auto apply = [=](Args x) { return grid_sample(x[0], x[1] * 0.3, options); };
  return {"grid_sample_" + options.mode, {input, grid}, apply, bounds::blends};
}

}  // namespace

Step dense_layer(Draft& draft) {
  const Slot input = pick_input(draft, false);
  Step layer = with_epilogue(draft, dense_product(draft, input), -1);
  if (draft.random().one_in(3)) {
    layer = with_epilogue(draft, dense_product(draft, draft.keep(layer)), -1);
  }
  return layer;
}

Step attention(Draft& draft) {
  Random& random = draft.random();
  const Slot query = pick_input(draft, true);
  // With 0, these are the query's own.
  const Count length = random.among({0, 0, 1, 5, 17, 64, 100, 300});
  const Count width = random.among({0, 0, 0, 1, 8, 24});
  const bool shares_heads = random.one_in(5);
  const auto rows = [=](Count columns) {
    return [=](const Tensor& x) {
      Sizes sizes = x.sizes();
      sizes.back() = columns == 0 ? x.size(-1) : Size(columns);
      sizes.end()[-2] = length == 0 ? x.size(-2) : Size(length);
      return shares_heads ? Sizes{sizes.end()[-2], sizes.back()} : sizes;
    };
  };
  if (draft.rank(query) < 2) {
    throw Draft::Unsuitable{};
  }
  const Slot key = length == 0 && random.one_in(2) ? query : parameter(draft, query, rows(0));
  std::vector operands{query, key, parameter(draft, query, rows(width))};
  const std::string masking = random.among({"none", "causal", "bool", "added"});
  if (masking == "bool" || masking == "added") {
    const bool has_rows = random.one_in(2);
    operands.push_back(parameter(draft, query, [=](const Tensor& x) {
      return Sizes{has_rows ? x.size(-2) : Size(1), length == 0 ? x.size(-2) : Size(length)};
    }));
  }
  const auto scale = random.one_in(2) ? std::optional(0.125) : std::nullopt;
  const auto apply = [=](Args x) {
    AttentionOptions options{.is_causal = masking == "causal", .scale = scale};
    if (x.size() > 3) {
      options.attn_mask = masking == "bool" ? x[3] > 0 : where(x[3] > -2, x[3], -INFINITY);
    }
    return scaled_dot_product_attention(x[0], x[1], x[2], options);
  };
  return with_epilogue(draft, {"attention_" + masking, operands, apply, bounds::attends}, -1);
}

Step convolution(Draft& draft) {
  Random& random = draft.random();
  const Count rank = random.among({1, 1, 2, 2, 2, 2, 3});
  Convolution layer{.geometry = draw_geometry(random, rank),
                    .is_transposed = random.one_in(5),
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
  const Step forward{layer.is_transposed ? "transposed_convolution" : "convolution", operands,
                     [=](Args x) { return layer.forward(x); }, bounds::convolves};
  return random.one_in(5) ? convolution_backward(draft, layer, forward)
                          : with_epilogue(draft, forward, -rank - 1);
}

Step pooling(Draft& draft) {
  Random& random = draft.random();
  const Count rank = random.among({1, 2, 2, 2, 3});
  const std::string suffix = std::to_string(rank) + "d";
  Geometry geometry = draw_geometry(random, rank);
  for (Count axis = 0; axis < rank; ++axis) {
    geometry.padding[axis] = std::min(geometry.padding[axis], geometry.taps[axis] / 2);
  }
  if (random.one_in(4)) {
    return adaptive_pooling(draft, geometry.taps, suffix);
  }
  return random.one_in(2) ? max_pooling(draft, geometry, suffix)
                          : average_pooling(draft, geometry, suffix);
}

Step resampling(Draft& draft) {
  Random& random = draft.random();
  const Count rank = random.among({1, 2, 2, 2, 3});
  const Slot input = pick_images(draft, {Integers(rank, 2)}, true);
  if (rank > 1 && random.one_in(3)) {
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

}  // namespace frit::fuzz
