#pragma once

#include <filesystem>
#include <map>
#include <vector>

#include "frontend/aot/variants.h"
#include "runtime/aot/description.h"

namespace frit::frontend::aot {

/// Writes the weights that a model's plans read, and the values that their setups compute.
class WeightStore {
 public:
  WeightStore(const std::filesystem::path& path, const ir::Target& target, int threads)
      : file_(path), target_(target), threads_(threads) {}

  /// For each input of the plan's program, its position among `weights` if it is a weight or a
  /// result of the setup, and the program uses it.
  std::vector<std::optional<std::size_t>> add(const Plan& plan);

  [[nodiscard]] const std::vector<runtime::aot::Weight>& weights() const { return weights_; }
  [[nodiscard]] runtime::aot::WeightWriter& file() { return file_; }

 private:
  [[nodiscard]] runtime::Results run_setup(const Plan& plan,
                                           std::span<const runtime::Array* const> inputs) const;
  std::size_t add(const runtime::Array& array, bool is_written);

  runtime::aot::WeightWriter file_;
  ir::Target target_;
  int threads_;
  std::vector<runtime::aot::Weight> weights_;
  /// The weights that are written, by their addresses. All plans must see the same copy.
  std::map<const std::byte*, std::size_t> state_;
};

}  // namespace frit::frontend::aot
