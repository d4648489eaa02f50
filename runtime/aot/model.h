#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "runtime/aot/description.h"
#include "runtime/cpu/executable.h"

namespace frit::runtime::aot {

/// A program that was built ahead of time, with its weights. Any number of threads may call it,
/// unless it writes its weights.
class Model {
 public:
  struct Options {
    int threads = 0;
    bool trusts_weights = false;
  };

  /// Raises unless this runtime and this processor can run the program, and the weights are its
  /// own.
  Model(const frit_program& program, const std::filesystem::path& weights, Options options);

  [[nodiscard]] std::span<const Input> inputs() const { return description_.inputs; }
  [[nodiscard]] std::span<const Output> outputs() const { return description_.outputs; }

  /// Takes an item for each input, which may be empty if the model fixes that. Inputs may have any
  /// strides, and the results are contiguous.
  [[nodiscard]] Results call(std::span<const std::optional<Array>> given);

  void seed(std::uint64_t seed);

 private:
  using Counter = std::atomic<std::uint64_t>;

  [[nodiscard]] std::vector<Array> draw_keys(std::size_t count, Counter& counter,
                                             std::uint64_t step) const;

  Description description_;
  int threads_;
  MicrokernelTables microkernels_;
  /// Only their addresses and owners count.
  std::vector<Array> weights_;
  /// The bytes of each weight that is written. A result may be a view of them.
  std::vector<Array> written_weights_;
  /// One for each variant.
  std::vector<Executable> executables_;
  /// The two streams of frontend/dispatch/generator.h, so that a seed gives the JIT's numbers.
  /// Until they are seeded, keys depend on the process's id too, so that forked workers differ.
  Counter random_counter_ = 0;
  Counter flow_counter_ = 0;
  std::atomic<bool> is_seeded_ = false;
};

}  // namespace frit::runtime::aot
