#pragma once

// A language model that libfrit loads and compiles.

#include <frit/frit.h>

#include <cstdint>
#include <string>
#include <vector>

namespace generation {

using frit::Tensor;
using Tokens = std::vector<std::int64_t>;
using Decoder = frit::Model;

inline Decoder open_decoder(const std::string& path) {
  // A step reads each weight once, so a packed copy would only double the memory.
  return frit::load(path, {}, {.freeze = false});
}

/// One sequence, whose keys and values the model writes in place.
class Sequence {
 public:
  Sequence(const Decoder& model, std::int64_t capacity) : model_(model) {
    for (const std::string& name : model.input_names()) {
      if (name.starts_with("cache.")) {
        const auto [dtype, sizes] = model.input_type(name);
        cache_.emplace_back(name, frit::empty({1, sizes.at(1), capacity, sizes.at(3)}, dtype));
      }
    }
  }

  /// Compiles the model, so that no call has to.
  void prepare(const Tokens& tokens) const { model_.prepare(inputs_for(tokens)); }

  /// Appends the tokens, and returns the likeliest next one.
  std::int64_t extend(const Tokens& tokens) {
    const Tensor logits = model_(inputs_for(tokens)).at(0);
    length_ += std::ssize(tokens);
    return likeliest_(logits).item<std::int64_t>();
  }

 private:
  [[nodiscard]] frit::Model::Inputs inputs_for(const Tokens& tokens) const {
    std::vector<frit::Model::Input> inputs = cache_;
    inputs.emplace_back("input_ids", frit::tensor(tokens, {1, std::ssize(tokens)}));
    inputs.emplace_back("past", length_);
    return inputs;
  }

  const Decoder& model_;
  std::vector<frit::Model::Input> cache_;
  std::int64_t length_ = 0;
  frit::Compiled<Tensor(Tensor)> likeliest_ =
      frit::compile([](const Tensor& logits) { return frit::argmax(logits, -1); });
};

}  // namespace generation
