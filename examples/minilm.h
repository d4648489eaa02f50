#pragma once

// The sentence encoder all-MiniLM-L6-v2, a six-layer BERT, as ordinary functions over frit's ops.

#include <frit/frit.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace minilm {

using frit::Tensor;

inline constexpr std::int64_t vocabulary = 30522;
inline constexpr std::int64_t max_length = 512;
inline constexpr std::int64_t width = 384;
inline constexpr std::int64_t inner_width = 1536;
inline constexpr std::int64_t heads = 12;
inline constexpr int layer_count = 6;

/// Gives the weight that has this name in the published checkpoint, and these sizes.
using Weights = std::function<Tensor(const std::string& name, const frit::Sizes& sizes)>;

class Linear {
 public:
  Linear(const Weights& weights, const std::string& name, std::int64_t inputs, std::int64_t outputs)
      : weight_(weights(name + ".weight", {outputs, inputs})),
        bias_(weights(name + ".bias", {outputs})) {}

  Tensor operator()(const Tensor& x) const { return frit::linear(x, weight_, bias_); }

 private:
  Tensor weight_;
  Tensor bias_;
};

class LayerNorm {
 public:
  LayerNorm(const Weights& weights, const std::string& name)
      : weight_(weights(name + ".weight", {width})), bias_(weights(name + ".bias", {width})) {}

  Tensor operator()(const Tensor& x) const {
    return frit::layer_norm(x, {width}, weight_, bias_, 1e-12);
  }

 private:
  Tensor weight_;
  Tensor bias_;
};

class Layer {
 public:
  Layer(const Weights& weights, const std::string& name)
      : query_(weights, name + ".attention.self.query", width, width),
        key_(weights, name + ".attention.self.key", width, width),
        value_(weights, name + ".attention.self.value", width, width),
        mix_(weights, name + ".attention.output.dense", width, width),
        attention_norm_(weights, name + ".attention.output.LayerNorm"),
        widen_(weights, name + ".intermediate.dense", width, inner_width),
        narrow_(weights, name + ".output.dense", inner_width, width),
        output_norm_(weights, name + ".output.LayerNorm") {}

  Tensor operator()(const Tensor& x, const Tensor& visible) const {
    const Tensor attended = attention_norm_(mix_(attend(x, visible)) + x);
    return output_norm_(narrow_(frit::gelu(widen_(attended))) + attended);
  }

 private:
  /// From [batch, length, width] to [batch, heads, length, width / heads].
  static Tensor split_heads(const Tensor& x) {
    return frit::transpose(frit::unflatten(x, -1, {heads, width / heads}), 1, 2);
  }

  [[nodiscard]] Tensor attend(const Tensor& x, const Tensor& visible) const {
    const Tensor by_head =
        frit::scaled_dot_product_attention(split_heads(query_(x)), split_heads(key_(x)),
                                           split_heads(value_(x)), {.attn_mask = visible});
    return frit::flatten(frit::transpose(by_head, 1, 2), 2);
  }

  Linear query_;
  Linear key_;
  Linear value_;
  Linear mix_;
  LayerNorm attention_norm_;
  Linear widen_;
  Linear narrow_;
  LayerNorm output_norm_;
};

class Encoder {
 public:
  explicit Encoder(const Weights& weights)
      : words_(weights("embeddings.word_embeddings.weight", {vocabulary, width})),
        positions_(weights("embeddings.position_embeddings.weight", {max_length, width})),
        segments_(weights("embeddings.token_type_embeddings.weight", {2, width})),
        norm_(weights, "embeddings.LayerNorm") {
    for (int layer = 0; layer < layer_count; ++layer) {
      layers_.emplace_back(weights, "encoder.layer." + std::to_string(layer));
    }
  }

  /// Takes token ids and a mask that is 0 on padding, both [batch, length]. Gives one unit vector
  /// for each sentence: the normalised mean of its tokens' last states.
  Tensor operator()(const Tensor& ids, const Tensor& mask) const {
    const Tensor words = frit::embedding(ids, words_) + frit::select(segments_, 0, 0);
    Tensor states = norm_(words + frit::narrow(positions_, 0, 0, ids.size(1)));

    const Tensor visible = frit::unsqueeze(frit::unsqueeze(frit::ne(mask, 0), 1), 1);
    for (const Layer& layer : layers_) {
      states = layer(states, visible);
    }

    const Tensor counted = frit::unsqueeze(frit::to(mask, frit::DType::f32), -1);
    const Tensor tokens = frit::maximum(frit::sum(counted, 1), 1e-9);
    return frit::normalize(frit::sum(states * counted, 1) / tokens);
  }

 private:
  Tensor words_;
  Tensor positions_;
  Tensor segments_;
  LayerNorm norm_;
  std::vector<Layer> layers_;
};

}  // namespace minilm
