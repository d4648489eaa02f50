// The layers of models: products, attention, norms, losses, convolution, pooling and resampling.
// Each recipe shapes some tensor to suit, gives it parameters, and may follow the layer with what
// models put there.

#include <cmath>
#include <map>
#include <thread>

#include "frontend/dispatch/dispatch.h"
#include "fuzz/bounds.h"
#include "fuzz/op_call.h"

namespace frit::fuzz {
namespace {

using Args = const Operands&;
using Count = std::int64_t;
using frontend::dispatch_many;

// Parameters.

/// It fills whole pages in every dtype, so both of its ends touch a guard.
constexpr Count pool_elements = 65'536;

/// What parameters are cut from. It holds no -0, since a sum may start from a bias or from +0.
const Tensor& pool_of(DType dtype, bool has_special_values) {
  static std::map<std::pair<DType, bool>, Tensor> pools;
  Tensor& pool = pools[{dtype, has_special_values}];
  if (!pool.defined()) {
    const Call call{.storages = {{dtype, pool_elements}},
                    .special_rarity = has_special_values ? 300 : 0};
    pool = add_(make_arguments(call).storages[0], zeros({}, dtype));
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
  const Count margin = draft.random().one_in(2) ? 0 : draft.random().between(1, 64);
  const bool is_at_end = draft.random().one_in(2);
  const auto apply = [=](Args x) {
    const Sizes sizes = sizes_for(x[0]);
    Size count = 1;
    for (const Size& size : sizes) {
      count = count * size;
    }
    if (!count.is_symbolic() && count > max_elements) {
      throw Draft::Unsuitable{};
    }
    const Size start = is_at_end ? pool_elements - margin - count : Size(margin);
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
  return draft.keep_as(slot, DType::f32);
}

/// Adds leading axes, or merges them.
Tensor with_rank(Tensor x, Count rank) {
  while (x.rank() < rank) {
    x = unsqueeze(x, 0);
  }
  return flatten(x, 0, x.rank() - rank);
}

Slot keep_with_rank(Draft& draft, Slot slot, Count rank) {
  const auto apply = [=](Args x) { return with_rank(x[0], rank); };
  return draft.rank(slot) == rank ? slot : draft.keep({"with_rank", {slot}, apply, bounds::moves});
}

bool mentions(std::string_view op, std::string_view part) {
  return op.find(part) != std::string_view::npos;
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
  for (Count left = draft.random().among({0, 0, 0, 1, 1, 2, 3, 4}); left > 0; --left) {
    const Slot made = draft.keep(layer);
    draft.commit();
    layer = one_more(draft, made, source, feature_axis);
  }
  return layer;
}

Step dense_product(Draft& draft, Slot input) {
  const std::string& op = draft.op();
  Random& random = draft.random();
  if (op.ends_with("mm")) {
    input = keep_with_rank(draft, input, op == "bmm" ? 3 : 2);
  }
  // With 0, there are as many features as before, so that the source can be added.
  const Count count = random.among({0, 0, 0, 1, 3, 8, 16, 17, 33, 48, 70, 100});
  const auto features = [=](const Tensor& x) { return count == 0 ? x.size(-1) : Size(count); };
  const bool is_linear = op == "linear";
  const bool is_batched = op == "bmm" || (op == "matmul" && random.one_in(2));
  std::vector operands{input, parameter(draft, input, [=](const Tensor& x) {
                         Sizes sizes{x.size(-1), features(x)};
                         if (is_batched && x.rank() > 2) {
                           sizes.insert(sizes.begin(), x.size(-3));
                         }
                         return is_linear ? Sizes{sizes[1], sizes[0]} : sizes;
                       })};
  if (op == "addmm" || (is_linear && random.one_in(2))) {
    operands.push_back(
        parameter(draft, input, [=](const Tensor& x) { return Sizes{features(x)}; }));
  }
  const double beta = random.among({1, 1, 0, -1});
  const double alpha = random.among({1, 1, 1, 0, -1});
  const auto apply = [=](Args x) {
    if (op == "addmm") {
      // Negative factors could make either zero.
      return addmm(x[2], x[0], x[1], beta, alpha) + 0;
    }
    return x.size() > 2 ? linear(x[0], x[1], x[2]) : dispatch_many(op, x[0], x[1])[0];
  };
  return {op, operands, apply, bounds::contracts};
}

// Attention. Its operands are a query, a key, a value, and perhaps what a mask is made of.

struct Attention {
  /// One of none, causal, bool and added.
  std::string masking;
  std::optional<double> scale;
  /// Whether two heads of queries share each head of keys and values.
  bool is_grouped;

  [[nodiscard]] bool has_mask() const { return masking == "bool" || masking == "added"; }
  [[nodiscard]] bool is_causal() const { return masking == "causal"; }

  [[nodiscard]] std::optional<Tensor> mask(Args x) const {
    if (!has_mask()) {
      return std::nullopt;
    }
    return masking == "bool" ? x[3] > 0 : where(x[3] > -2, x[3], -INFINITY);
  }

  [[nodiscard]] Tensor whole(const std::string& op, Args x) const {
    const double dropout_p = op == "attention_with_dropout" ? 0.5 : 0;
    return dispatch_many(op, x[0], x[1], x[2], mask(x), dropout_p, is_causal(), scale,
                         is_grouped)[0];
  }

  /// As models write it, for the compiler to recognise.
  [[nodiscard]] Tensor written_out(Args x) const {
    const DType wide = x[0].dtype() == DType::f64 ? DType::f64 : DType::f32;
    const auto for_each_head = [&](const Tensor& given) {
      const Tensor shared = to(given, wide);
      return is_grouped ? flatten(stack({shared, shared}, -3), -4, -3) : shared;
    };
    Tensor scores =
        matmul(to(x[0], wide), transpose(for_each_head(x[1]), -1, -2)) * scale.value_or(1);
    if (is_causal()) {
      const Tensor is_seen = tril(ones({scores.size(-2), scores.size(-1)}, DType::boolean));
      scores = where(is_seen, scores, -INFINITY);
    } else if (has_mask()) {
      scores = masking == "bool" ? masked_fill(scores, *mask(x), -INFINITY) : scores + *mask(x);
    }
    return matmul(softmax(scores, -1), for_each_head(x[2]));
  }

  [[nodiscard]] Tensors forward(Args x) const {
    return dispatch_many("attention_with_logsumexp", x[0], x[1], x[2], mask(x), is_causal(), scale);
  }

  /// The gradient is the last operand.
  [[nodiscard]] Tensors backward(Args x) const {
    const Tensors saved = forward(x);
    return dispatch_many("attention_backward", x.back(), x[0], x[1], x[2], saved[0], saved[1],
                         mask(x), is_causal(), scale);
  }
};

std::vector<Slot> attention_operands(Draft& draft, const Attention& layer, bool needs_heads) {
  Random& random = draft.random();
  Slot query = pick_input(draft, true);
  query = keep_with_rank(draft, query, std::max<Count>(draft.rank(query), needs_heads ? 3 : 2));
  // With 0, these are the query's own.
  const Count length = random.among({0, 0, 1, 5, 17, 64, 100, 300});
  const Count width = random.among({0, 0, 0, 1, 8, 24});
  const bool shares_heads = !needs_heads && random.one_in(5);
  const auto rows = [=](Count columns) {
    return [=](const Tensor& x) {
      Sizes sizes = x.sizes();
      sizes.back() = columns == 0 ? x.size(-1) : Size(columns);
      sizes.end()[-2] = length == 0 ? x.size(-2) : Size(length);
      return shares_heads ? Sizes{sizes.end()[-2], sizes.back()} : sizes;
    };
  };
  const Slot key = length == 0 && random.one_in(2) ? query : parameter(draft, query, rows(0));
  std::vector operands{query, key, parameter(draft, query, rows(width))};
  if (layer.has_mask()) {
    const bool has_rows = random.one_in(2);
    operands.push_back(parameter(draft, query, [=](const Tensor& x) {
      return Sizes{has_rows ? x.size(-2) : Size(1), length == 0 ? x.size(-2) : Size(length)};
    }));
  }
  if (layer.is_grouped) {
    const auto double_heads = [](Args x) { return cat({x[0], -x[0]}, -3); };
    operands[0] = draft.keep({"double_heads", {query}, double_heads, bounds::moves});
  }
  return operands;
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
  const std::string op = draft.op();
  Random& random = draft.random();
  const Attention layer{random.among({"none", "causal", "bool", "added"}),
                        random.one_in(2) ? std::optional(0.125) : std::nullopt, random.one_in(4)};
  const bool is_for_training = op == "attention_with_logsumexp" || op == "attention_backward";
  const std::vector operands =
      attention_operands(draft, layer, is_for_training || layer.is_grouped);
  Step step{op + '_' + layer.masking, operands, [=](Args x) { return layer.whole(op, x); },
            bounds::attends,          false,    op == "attention_with_dropout"};
  if (op == "attention_with_logsumexp") {
    step.apply = [=, result = random.between(0, 1)](Args x) { return layer.forward(x)[result]; };
  } else if (op == "attention_backward") {
    step.apply = [=](Args x) { return layer.forward(x)[0]; };
    step.operands.push_back(gradient_of(draft, step));
    step.apply = [=, result = random.between(0, 2)](Args x) { return layer.backward(x)[result]; };
    step.bound = bounds::attends_backward;
  } else if (!step.draws && random.one_in(2)) {
    step.name = "written_out_" + step.name;
    step.apply = [=](Args x) { return layer.written_out(x); };
  }
  return with_epilogue(draft, step, -1);
}

Step normalisation(Draft& draft) {
  Random& random = draft.random();
  const Slot input = pick_input(draft, true);
  const bool has_groups = draft.op() == "group_norm";
  const Count axes = std::min(random.among<Count>({1, 1, 2}), draft.rank(input));
  const auto shape = [=](const Tensor& x) {
    const Sizes sizes = x.sizes();
    return has_groups ? Sizes{x.size(1)} : Sizes(sizes.end() - axes, sizes.end());
  };
  OpCall call(draft, draft.op(), input);
  call.derived("normalized_shape", [=](Args x) { return shape(x[0]); });
  for (const char* name : {"weight", "bias"}) {
    random.one_in(3) ? call.value(name, std::nullopt)
                     : call.tensor(name, parameter(draft, input, shape));
  }
  return with_epilogue(draft, call.step(bounds::row_statistic), -1);
}

Step loss(Draft& draft) {
  Random& random = draft.random();
  const Slot input = pick_input(draft, true);
  const Count classes = draft.rank(input) == 1 ? 0 : 1;
  OpCall call(draft, draft.op(), input);
  if (draft.op() == "cross_entropy" && random.one_in(3)) {
    call.derived("target", [=](Args x) { return abs(flip(x[0], classes)) / 4; });
    call.value("ignore_index", Scalar(-100));
  } else {
    call.derived("target", [=](Args x) { return argmin(flip(x[0], classes), classes); });
  }
  const auto weights = [=](Args x) { return to(arange(x[0].size(classes)) % 3, x[0].dtype()); };
  random.one_in(2) ? call.value("weight", std::nullopt) : call.derived("weight", weights);
  return call.step(bounds::row_statistic);
}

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

}  // namespace frit::fuzz
