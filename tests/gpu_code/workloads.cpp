#include "gpu_code/workloads.h"

#include <cmath>

namespace frit::testing {
namespace {

using In = const Tensors&;

Tensors lstm_cell(In x) {
  const Tensors gates = unsafe_chunk(x[0], 4, 1);
  const Tensor cell = sigmoid(gates[1]) * x[1] + sigmoid(gates[0]) * tanh(gates[2]);
  return {sigmoid(gates[3]) * tanh(cell), cell};
}

Tensors rms_norm_bf16(In x) {
  const Tensor wide = to(x[0], DType::f32);
  return {x[1] * to(wide * rsqrt(mean(wide * wide, -1, true) + 1e-6), DType::bf16)};
}

Tensors rotary(In x) {
  return {x[0] * x[1] + cat({-slice(x[0], -1, 32), slice(x[0], -1, 0, 32)}, -1) * x[2]};
}

Tensors adam_step(In x) {
  add_(mul_(x[2], 0.9), x[1] * 0.1);
  add_(mul_(x[3], 0.999), x[1] * x[1] * 0.001);
  return {sub_(x[0], 1e-3 * x[2] / (sqrt(abs(x[3])) + 1e-8))};
}

Tensors column_stats(In x) {
  const auto [variance, average] = var_mean(x[0], 0);
  return {variance, average};
}

Tensors max_pool(In x) {
  const auto [best, where] = max_pool3d_with_indices(relu(x[0]), 3, {.stride = 2, .padding = 1});
  return {best, where};
}

Tensors black_scholes(In x) {
  const auto cdf = [](const Tensor& at) { return 0.5 * (1 + erf(at / std::sqrt(2))); };
  const Tensor spread = 0.3 * sqrt(abs(x[2]));
  const Tensor d = (log(abs(x[0] / x[1])) + 0.065 * x[2]) / spread;
  return {x[0] * cdf(d) - x[1] * exp(-0.02 * x[2]) * cdf(d - spread)};
}

Tensors nearest_centre(In x) {
  const Tensor offsets = unsqueeze(x[0], 1) - x[1];
  return {argmin(sum(offsets * offsets, -1), 1)};
}

Tensors heat_step(In x) {
  const Tensor padded = pad(x[0], {1, 1, 1, 1});
  const auto shifted = [&](int down, int right) {
    return narrow(narrow(padded, 0, down, x[0].size(0)), 1, right, x[0].size(1));
  };
  return {x[0] + 0.1 * (shifted(2, 1) + shifted(0, 1) + shifted(1, 2) + shifted(1, 0) - 4 * x[0])};
}

Tensors embed_and_pool(In x) {
  return {sum(embedding(x[1], x[0]) * unsqueeze(x[2], -1), 1) / sum(abs(x[2]), 1, true)};
}

}  // namespace

std::vector<Workload> workloads(bool are_large) {
  const auto data = [=](const Sizes& sizes, DType dtype = DType::f32) {
    return are_large ? Tensor::meta(sizes, dtype) : randn(sizes, dtype);
  };
  const auto indices = [=](const Sizes& sizes, int limit) {
    return are_large ? Tensor::meta(sizes, DType::i64) : randint(0, limit, sizes);
  };
  const int rows = are_large ? 8192 : 5;
  const int images = are_large ? 32 : 1;
  const int side = are_large ? 6000 : 100;
  const int queries = are_large ? 256 : 20;
  const Sizes line{rows * 2048};
  const Sizes heads{images, are_large ? 64 : 1, queries, 256};
  return {
      {"bias_gelu",
       [](In x) { return Tensors{gelu(x[0] + x[1])}; },
       {data({rows, 3072}), data({3072})}},
      {"gelu_tanh", [](In x) { return Tensors{gelu(x[0], "tanh")}; }, {data({rows, 3072})}},
      {"swiglu",
       [](In x) { return Tensors{silu(chunk(x[0], 2, -1)[0]) * chunk(x[0], 2, -1)[1]}; },
       {data({rows, 8192})}},
      {"lstm_cell", lstm_cell, {data({rows, 4096}), data({rows, 1024})}},
      {"add_layer_norm",
       [](In x) { return Tensors{layer_norm(x[0] + x[1], {768}, x[2], x[3])}; },
       {data({rows * 4, 768}), data({rows * 4, 768}), data({768}), data({768})}},
      {"rms_norm_bf16",
       rms_norm_bf16,
       {data({rows * 2, 2048}, DType::bf16), data({2048}, DType::bf16)}},
      {"masked_softmax",
       [](In x) { return Tensors{softmax(masked_fill(x[0] * 0.125, x[1], -INFINITY), -1)}; },
       {data(heads), triu(ones({queries, 256}, DType::boolean), 1)}},
      {"cross_entropy",
       [](In x) { return Tensors{cross_entropy(x[0], x[1])}; },
       {data({rows / 2, 32000}), indices({rows / 2}, 32000)}},
      {"rotary",
       rotary,
       {data({images * 2, 16, queries, 64}), data({queries, 64}), data({queries, 64})}},
      {"adam_step", adam_step, {data(line), data(line), data(line), data(line)}},
      {"column_stats", column_stats, {data({rows * 8, 1000})}},
      {"group_norm_silu",
       [groups = images](In x) { return Tensors{silu(group_norm(x[0], groups, x[1], x[2]))}; },
       {data({images, images * 10, 64, 64}), data({images * 10}), data({images * 10})}},
      {"transposed_add",
       [](In x) { return Tensors{x[0] + t(x[1])}; },
       {data({side, side}), data({side, side})}},
      {"max_pool3d", max_pool, {data({images, images, are_large ? 16 : 4, 56, 56})}, false},
      {"complex_abs",
       [](In x) { return Tensors{abs(x[0] * conj(x[1]) + x[0])}; },
       {data(line, DType::c64), data(line, DType::c64)}},
      {"black_scholes", black_scholes, {data(line), data(line), data(line)}},
      {"nearest_centre", nearest_centre, {data({rows * 100, 3}), data({64, 3})}, false},
      {"heat_step", heat_step, {data({side, side})}},
      {"embed_and_pool",
       embed_and_pool,
       {data({side * 5, 384}), indices({rows, 128}, side * 5), data({rows, 128})}},
      {"softmax_cumsum",
       [](In x) { return Tensors{cumsum(softmax(x[0], -1), -1)}; },
       {data({rows / 2, 32000})}},
  };
}

}  // namespace frit::testing
