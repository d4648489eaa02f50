// Quantising, dequantising, and products with quantised weights.

#include "fuzz/bounds.h"
#include "fuzz/layers.h"
#include "fuzz/op_call.h"

namespace frit::fuzz {
namespace {

using Args = const Operands&;
using Count = std::int64_t;

/// Which values share a scale.
struct Scheme {
  /// One of tensor, channel, row and group.
  std::string sharing;
  Count group;
  Count bits;
  DType storage;
  bool has_zero_point;

  [[nodiscard]] Sizes scale_sizes(Sizes values) const {
    if (sharing == "tensor") {
      return {};
    }
    if (sharing == "channel") {
      return {values.front()};
    }
    values.back() = sharing == "row" ? Size(1) : values.back() / group;
    return values;
  }

  /// Small integers that differ from one block to the next.
  [[nodiscard]] Tensor varied(const Sizes& values, Count period) const {
    const Sizes sizes = scale_sizes(values);
    return reshape(arange(empty(sizes).numel()) % period, sizes);
  }

  /// Powers of two keep products exact.
  [[nodiscard]] Tensor scale(const Sizes& values, DType dtype) const {
    return to(1 << varied(values, 3), dtype) / 8;
  }

  [[nodiscard]] std::optional<Operand> zero_point(const Sizes& values) const {
    return has_zero_point ? std::optional<Operand>(to(varied(values, 5), storage)) : std::nullopt;
  }

  [[nodiscard]] Tensor quantized(const Tensor& x, double factor = 1) const {
    return quantize(x, scale(x.sizes(), x.dtype()) * factor, zero_point(x.sizes()),
                    {.dtype = storage, .bits = bits});
  }

  [[nodiscard]] Sizes unpacked_sizes(const Tensor& bytes) const {
    Sizes sizes = bytes.sizes();
    sizes.back() = sizes.back() * (8 / bits);
    return sizes;
  }
};

Scheme draw_scheme(Random& random, bool may_group) {
  return {.sharing =
              may_group && random.one_in(2) ? "group" : random.among({"tensor", "channel", "row"}),
          .group = random.among({2, 4, 8, 32}),
          .bits = random.among({8, 4}),
          .storage = random.among({DType::i8, DType::u8}),
          .has_zero_point = random.one_in(2)};
}

/// Floats whose last axis is padded to fill whole groups and bytes.
Slot pick_rows(Draft& draft, const Scheme& scheme) {
  const Count multiple = scheme.sharing == "group" ? scheme.group : 8 / scheme.bits;
  const auto padded = [=](Args x) {
    const Size length = x[0].size(-1);
    return pad(x[0], {0, (length + multiple - 1) / multiple * multiple - length}, "constant", 1);
  };
  return draft.keep({"pad_rows", {pick_input(draft, true)}, padded, bounds::moves});
}

}  // namespace

Step quantization(Draft& draft) {
  const Scheme scheme = draw_scheme(draft.random(), true);
  const double factor = draft.random().among({1.0, 0.3, 0.01});
  Step forward{"quantize",
               {pick_rows(draft, scheme)},
               [=](Args x) { return scheme.quantized(x[0], factor); },
               bounds::exact};
  if (draft.op() == "quantize") {
    return forward;
  }
  const DType dtype = draft.dtype(forward.operands[0]);
  const auto apply = [=](Args x) {
    const Sizes sizes = scheme.unpacked_sizes(x[0]);
    return dequantize(x[0], scheme.scale(sizes, dtype) * factor, scheme.zero_point(sizes),
                      {.bits = scheme.bits});
  };
  return {"dequantize", {draft.keep(forward)}, apply, bounds::exact};
}

Step quantized_layer(Draft& draft) {
  Random& random = draft.random();
  const bool is_weight_only = random.one_in(2);
  const Scheme of_weight = draw_scheme(random, is_weight_only);
  Scheme of_input = draw_scheme(random, false);
  of_input.bits = 8;

  const Slot input = pick_rows(draft, of_weight);
  const DType dtype = draft.dtype(input);
  const Count features = random.among({1, 3, 8, 16, 17, 48, 70});
  const Slot reals =
      parameter(draft, input, [=](const Tensor& x) { return Sizes{features, x.size(-1)}; });
  const Slot weight = draft.keep(
      {"quantize", {reals}, [=](Args x) { return of_weight.quantized(x[0]); }, bounds::exact});
  // The bound reads the real weight, which is the second operand.
  const auto dequantized = [=](Args x) {
    const Sizes sizes = of_weight.unpacked_sizes(x[0]);
    return dequantize(x[0], of_weight.scale(sizes, dtype), of_weight.zero_point(sizes),
                      {.dtype = DType::f64, .bits = of_weight.bits});
  };
  const Slot bias = parameter(draft, input, [=](const Tensor&) { return Sizes{features}; });
  const std::vector operands{
      input, draft.keep({"dequantize", {weight}, dequantized, bounds::exact}), bias, weight};

  const auto apply = [=, has_bias = random.one_in(2)](Args x) {
    QuantizedLinearOptions options{.bits = of_weight.bits};
    if (!is_weight_only) {
      options.input_scale = of_input.scale(x[0].sizes(), dtype);
      options.input_zero_point = of_input.zero_point(x[0].sizes());
    }
    return quantized_linear(is_weight_only ? x[0] : of_input.quantized(x[0]), x[3],
                            of_weight.scale(x[1].sizes(), dtype),
                            of_weight.zero_point(x[1].sizes()),
                            has_bias ? std::optional(x[2]) : std::nullopt, options);
  };
  const ErrorBound bound = is_weight_only ? bounds::contracts : bounds::exact;
  return with_epilogue(draft, {"quantized_linear", operands, apply, bound}, -1);
}

}  // namespace frit::fuzz
