#pragma once

// A language model that `frit build --name decoder` has compiled, called through the C API.

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "decoder.h"

namespace generation {

using Tokens = std::vector<std::int64_t>;
using Decoder = std::unique_ptr<frit_model, decltype(&frit_close)>;

inline void check(frit_status status) {
  if (status != FRIT_OK) {
    throw std::runtime_error(frit_error());
  }
}

inline Decoder open_decoder(const std::string& weights) {
  frit_model* model = nullptr;
  check(frit_open(&decoder_program, weights.c_str(), nullptr, &model));
  return {model, frit_close};
}

inline std::size_t bytes_of(frit_dtype dtype) {
  if (dtype != FRIT_F32 && dtype != FRIT_BF16) {
    throw std::runtime_error("this program takes models that compute in f32 or bf16");
  }
  return dtype == FRIT_F32 ? 4 : 2;
}

/// The position of the largest of the logits, which are `[1, 1, vocabulary]`.
inline std::int64_t likeliest(const frit_tensor& logits) {
  const auto position = [&](const auto* first, auto to_float) {
    const std::span values(first, logits.sizes[logits.rank - 1]);
    return std::ranges::max_element(values, {}, to_float) - values.begin();
  };
  if (bytes_of(logits.dtype) == sizeof(float)) {
    return position(static_cast<const float*>(logits.data), std::identity());
  }
  return position(static_cast<const std::uint16_t*>(logits.data),
                  [](std::uint32_t bf16) { return std::bit_cast<float>(bf16 << 16); });
}

/// One sequence, whose keys and values the model writes in place.
class Sequence {
 public:
  Sequence(const Decoder& model, std::int64_t capacity) : model_(model.get()) {
    for (std::size_t index = 0; index < decoder_input_count; ++index) {
      frit_tensor& input = inputs_.emplace_back();
      check(frit_input_type(model_, index, &input));
      if (std::string_view(frit_input_name(model_, index)).starts_with("cache.")) {
        Cache& cache = caches_.emplace_back();
        cache.sizes = {1, input.sizes[1], capacity, input.sizes[3]};
        // It is not initialised, so its pages take no memory until tokens reach them.
        cache.memory = std::make_unique_for_overwrite<std::byte[]>(
            input.sizes[1] * capacity * input.sizes[3] * bytes_of(input.dtype));
        input.sizes = cache.sizes.data();
        input.data = cache.memory.get();
      }
    }
  }

  /// All of the code exists already.
  void prepare(const Tokens& /*tokens*/) const {}

  /// Appends the tokens, and returns the likeliest next one.
  std::int64_t extend(Tokens tokens) {
    const std::int64_t sizes[] = {1, std::ssize(tokens)};
    inputs_.at(0) = {.dtype = FRIT_I64, .rank = 2, .sizes = sizes, .data = tokens.data()};
    inputs_.at(1) = {.dtype = FRIT_I64, .data = &length_};
    frit_tensor logits;
    check(frit_call(model_, inputs_.data(), inputs_.size(), &logits, 1));
    length_ += std::ssize(tokens);
    const std::int64_t token = likeliest(logits);
    frit_release(&logits, 1);
    return token;
  }

 private:
  struct Cache {
    std::vector<std::int64_t> sizes;
    std::unique_ptr<std::byte[]> memory;
  };

  frit_model* model_;
  /// `input_ids`, `past`, and then the caches.
  std::vector<frit_tensor> inputs_;
  std::vector<Cache> caches_;
  std::int64_t length_ = 0;
};

}  // namespace generation
