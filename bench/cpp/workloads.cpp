#include "workloads.h"

#include <frit/frit.h>

#include <limits>

#include "minilm.h"

namespace frit::bench {
namespace {

Work bias_gelu() {
  const auto function = [](const Tensors& in) -> Tensors { return {gelu(in[0] + in[1])}; };
  return {function, {randn({1024, 3072}), randn({3072})}};
}

Work swiglu() {
  const auto function = [](const Tensors& in) -> Tensors {
    const Tensors halves = chunk(in[0], 2, -1);
    return {silu(halves[0]) * halves[1]};
  };
  return {function, {randn({512, 8192})}};
}

Work lstm_cell() {
  const auto function = [](const Tensors& in) -> Tensors {
    const Tensors gates = unsafe_chunk(in[0], 4, 1);
    const Tensor cell = sigmoid(gates[1]) * in[1] + sigmoid(gates[0]) * tanh(gates[2]);
    return {sigmoid(gates[3]) * tanh(cell), cell};
  };
  return {function, {randn({256, 4096}), randn({256, 1024})}};
}

Work add_layer_norm() {
  const auto function = [](const Tensors& in) -> Tensors {
    return {layer_norm(in[0] + in[1], {768}, in[2], in[3])};
  };
  return {function, {randn({2048, 768}), randn({2048, 768}), randn({768}), randn({768})}};
}

Work masked_softmax() {
  const auto function = [](const Tensors& in) -> Tensors {
    const double hidden = -std::numeric_limits<double>::infinity();
    return {softmax(masked_fill(in[0] * 0.125, in[1], hidden), -1)};
  };
  const Tensor position = arange(256);
  const Tensor is_future = gt(position, unsqueeze(position, 1));
  return {function, {randn({4, 12, 256, 256}), is_future}};
}

Work rotary() {
  const auto function = [](const Tensors& in) -> Tensors {
    const Tensor& query = in[0];
    const Tensor turned = cat({-slice(query, -1, 32), slice(query, -1, 0, 32)}, -1);
    return {query * in[1] + turned * in[2]};
  };
  return {function, {randn({4, 16, 512, 64}), randn({512, 64}), randn({512, 64})}};
}

/// The time does not depend on the weights, so random ones save a download.
Work sentence_encoder() {
  const minilm::Encoder encoder([](const std::string& name, const Sizes& sizes) {
    return randn(sizes) * 0.02 + (name.ends_with("LayerNorm.weight") ? 1 : 0);
  });
  const auto function = [encoder](const Tensors& in) -> Tensors { return {encoder(in[0], in[1])}; };
  const Tensor ids = to(rand({4, 64}) * 30000, DType::i64);
  return {function, {ids, ones_like(ids)}};
}

}  // namespace

std::vector<Workload> all_workloads() {
  return {
      {"bias_gelu", bias_gelu},           {"swiglu", swiglu},
      {"lstm_cell", lstm_cell},           {"add_layer_norm", add_layer_norm},
      {"masked_softmax", masked_softmax}, {"rotary", rotary},
      {"minilm", sentence_encoder},
  };
}

}  // namespace frit::bench
