// Embeds batches of sentences with the published weights of all-MiniLM-L6-v2, and checks them
// against the transformers library's. `make minilm` prepares both files and runs this.

#include "minilm.h"

#include <frit/frit.h>

#include <chrono>
#include <iostream>
#include <stdexcept>
#include <string>

namespace {

using frit::Tensor;

constexpr double tolerance = 1e-4;

Tensor find(const frit::NamedTensors& tensors, const std::string& name) {
  const auto found = tensors.find(name);
  if (found == tensors.end()) {
    throw std::runtime_error("no tensor is named " + name);
  }
  return found->second;
}

minilm::Encoder load_encoder(const std::string& path) {
  const frit::NamedTensors checkpoint = frit::load_safetensors(path);
  return minilm::Encoder([&](const std::string& name, const frit::Sizes& sizes) {
    Tensor weight = find(checkpoint, name);
    if (weight.sizes() != sizes) {
      throw std::runtime_error(name + " does not have the sizes of all-MiniLM-L6-v2");
    }
    return weight;
  });
}

bool check_batch(const auto& embed, const frit::NamedTensors& batches, const std::string& name) {
  const Tensor ids = find(batches, name + ".ids");
  const Tensor mask = find(batches, name + ".mask");
  const Tensor expected = find(batches, name + ".embeddings");
  embed.prepare(ids, mask);

  const auto start = std::chrono::steady_clock::now();
  const Tensor embeddings = embed(ids, mask);
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;

  const double error = frit::amax(frit::abs(embeddings - expected)).item();
  const bool matches = embeddings.sizes() == expected.sizes() && error <= tolerance;
  std::cout << "tokens " << ids.sizes() << ": " << time.count() << " ms, largest error " << error
            << (matches ? "\n" : "  MISMATCH\n");
  return matches;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) {
    throw std::runtime_error("usage: minilm MODEL.safetensors BATCHES.safetensors");
  }
  const auto embed = frit::compile(load_encoder(argv[1]), frit::Options{.dynamic = true});
  const frit::NamedTensors batches = frit::load_safetensors(argv[2]);

  std::cout.precision(3);
  bool all_match = true;
  for (int batch = 0; batch == 0 || batches.contains(std::to_string(batch) + ".ids"); ++batch) {
    all_match = check_batch(embed, batches, std::to_string(batch)) && all_match;
  }

  const frit::Stats stats = embed.stats();
  std::cout << stats.compiles << " compile(s) in " << stats.compile_seconds << " s; "
            << stats.kernels << " kernels a call\n";
  if (stats.compiles != 1) {
    std::cout << "One compile should serve every batch, but: " << stats.recompile_reason << '\n';
  }
  return all_match && stats.compiles == 1 && stats.eager_calls == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
