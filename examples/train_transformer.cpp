// Trains a small transformer on text, with value_and_grad and Adam in one compiled step.
//
//   train_transformer FOLDER
//
// train_transformer_reference.py fills the folder with the first weights and the batches, and with
// the losses and the speed of PyTorch's eager mode on those. This checks itself against them.

#include <frit/frit.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iostream>
#include <string>
#include <vector>

namespace {

using frit::Tensor;
using Weights = frit::NamedTensors;

constexpr int heads = 4;

Tensor dense(const Weights& weights, const std::string& name, const Tensor& x) {
  return frit::linear(x, weights.at(name + ".weight"), weights.at(name + ".bias"));
}

Tensor norm(const Weights& weights, const std::string& name, const Tensor& x) {
  return frit::layer_norm(x, {x.size(-1)}, weights.at(name + ".weight"),
                          weights.at(name + ".bias"));
}

Tensor attend(const Tensor& projections) {
  // Each of the three becomes [batch, heads, length, width].
  const std::vector<Tensor> parts = frit::unbind(
      frit::permute(frit::unflatten(projections, -1, {3, heads, -1}), {2, 0, 3, 1, 4}));
  const Tensor mixed =
      frit::scaled_dot_product_attention(parts[0], parts[1], parts[2], {.is_causal = true});
  return frit::flatten(frit::transpose(mixed, 1, 2), 2);
}

Tensor block(const Weights& weights, const std::string& name, const Tensor& input) {
  const Tensor projections = dense(weights, name + ".qkv", norm(weights, name + ".norm1", input));
  const Tensor x = input + dense(weights, name + ".out", attend(projections));
  const Tensor hidden = frit::gelu(dense(weights, name + ".up", norm(weights, name + ".norm2", x)));
  return x + dense(weights, name + ".down", hidden);
}

/// How badly the model predicts each token from those before it.
Tensor loss(const Weights& weights, const Tensor& tokens) {
  const Tensor inputs = frit::slice(tokens, 1, 0, -1);
  Tensor x = frit::embedding(inputs, weights.at("tokens.weight")) + weights.at("positions");
  for (int layer = 0; weights.contains("blocks." + std::to_string(layer) + ".up.bias"); ++layer) {
    x = block(weights, "blocks." + std::to_string(layer), x);
  }
  const Tensor logits = dense(weights, "head", norm(weights, "norm", x));
  return frit::cross_entropy(frit::flatten(logits, 0, 1), frit::flatten(frit::slice(tokens, 1, 1)));
}

class Adam {
 public:
  explicit Adam(const Weights& weights) {
    for (const auto& [name, weight] : weights) {
      means_[name] = frit::zeros_like(weight);
      squares_[name] = frit::zeros_like(weight);
    }
  }

  /// Steps count from 1.
  void update(const Weights& weights, const Weights& gradients, const frit::Scalar& step) const {
    const frit::Scalar size = rate / (1 - frit::pow(beta1, step));
    const frit::Scalar correction = frit::sqrt(1 - frit::pow(beta2, step));
    for (const auto& [name, gradient] : gradients) {
      const Tensor mean = frit::lerp_(means_.at(name), gradient, 1 - beta1);
      const Tensor square = frit::lerp_(squares_.at(name), gradient * gradient, 1 - beta2);
      frit::sub_(weights.at(name), size * mean / (frit::sqrt(square) / correction + epsilon));
    }
  }

 private:
  static constexpr double rate = 1e-3;
  static constexpr double beta1 = 0.9;
  static constexpr double beta2 = 0.999;
  static constexpr double epsilon = 1e-8;

  Weights means_;
  Weights squares_;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: train_transformer FOLDER\n";
    return 2;
  }
  const std::string folder = argv[1];
  Weights weights = frit::load_safetensors(folder + "/weights.safetensors");
  for (auto& [name, weight] : weights) {
    weight = frit::clone(weight);  // The file's own memory is read-only.
  }
  const Weights reference = frit::load_safetensors(folder + "/reference.safetensors");
  const std::vector<double> expected = reference.at("losses").to_vector();

  const Adam adam(weights);
  const auto train = frit::compile([&](const Tensor& tokens, const frit::Scalar& step) {
    const auto [value, gradients] = frit::value_and_grad(loss)(weights, tokens);
    adam.update(weights, gradients, step);
    return value;
  });

  std::cout << "step\tfrit\tPyTorch\n";
  double largest_gap = 0;
  std::vector<double> seconds;
  for (std::size_t step = 0; step < expected.size(); ++step) {
    const Tensor tokens = frit::select(reference.at("batches"), 0, step);
    const auto start = std::chrono::steady_clock::now();
    const double value = train(tokens, static_cast<double>(step + 1)).item();
    seconds.push_back(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    const double gap = std::abs(value / expected[step] - 1);
    largest_gap = gap <= largest_gap ? largest_gap : gap;
    if (step % 10 == 0 || step + 1 == expected.size()) {
      std::cout << step << '\t' << value << '\t' << expected[step] << '\n';
    }
  }

  const double first = seconds.front();
  std::ranges::sort(seconds);
  const double median = seconds[seconds.size() / 2];
  const double theirs = reference.at("median_seconds").item();
  std::cout.precision(3);
  std::cout << "The losses differ by at most " << largest_gap << " of PyTorch's.\n"
            << "The first step took " << first << " s. The median step took " << 1e3 * median
            << " ms, and PyTorch's " << 1e3 * theirs << " ms: " << theirs / median
            << " times as long.\n";
  return largest_gap < 1e-3 ? 0 : 1;
} catch (const frit::Error& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
