#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "frontend/compile/shared_values.h"
#include "runtime/core/fork.h"
#include "runtime/cpu/executable.h"
#include "runtime/gpu/executable.h"

namespace frit::frontend {

/// The values that a variant computes once from its frozen inputs. They are computed again when a
/// call passes other tensors, when frit has written one, or when a spot check of the CPU's memory
/// shows that other code has. Any number of threads may ask at once.
class Frozen {
 public:
  /// The results for one set of frozen tensors.
  class Entry;
  using Setup = std::variant<runtime::Executable, std::shared_ptr<const runtime::gpu::Executable>>;

  /// `inputs` are the positions of the frozen ones, in ascending order. There is a recipe for each
  /// result of the setup.
  Frozen(Setup setup, std::vector<std::size_t> inputs, std::vector<Recipe> recipes);

  /// The program that computes the frozen values. The variant must be one for the CPU.
  [[nodiscard]] const runtime::Executable& setup() const {
    return std::get<runtime::Executable>(setup_);
  }
  [[nodiscard]] const std::vector<std::size_t>& inputs() const { return inputs_; }

  /// The arrays that follow a call's own inputs.
  [[nodiscard]] std::shared_ptr<const runtime::Results> values_for(
      std::span<const runtime::Array* const> inputs, std::span<const std::int64_t> symbols,
      int threads) const;

  /// The positions of the inputs that have changed since the values that a call would get were
  /// computed from them. It reads all their elements.
  [[nodiscard]] std::vector<std::size_t> stale_inputs(
      std::span<const runtime::Array* const> inputs) const;

 private:
  [[nodiscard]] std::shared_ptr<const Entry> find(
      std::span<const runtime::Array* const> inputs) const;
  /// Takes the values that another variant has, and runs the setup only if some are missing.
  [[nodiscard]] runtime::Results compute(const Entry& entry,
                                         std::span<const runtime::Array* const> inputs,
                                         std::span<const std::int64_t> symbols, int threads) const;
  [[nodiscard]] Device device() const;
  [[nodiscard]] runtime::Results run_setup(std::span<const runtime::Array* const> inputs,
                                           std::span<const std::int64_t> symbols,
                                           int threads) const;

  Setup setup_;
  std::vector<std::size_t> inputs_;
  std::vector<Recipe> recipes_;
  /// Held while the setup runs. `mutex_` guards the entries.
  mutable runtime::ForkSafeMutex setup_mutex_;
  mutable runtime::ForkSafeMutex mutex_;
  mutable std::vector<std::shared_ptr<const Entry>> entries_;
};

}  // namespace frit::frontend
