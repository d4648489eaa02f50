#pragma once

#include <cstddef>
#include <vector>

#include "frontend/compare/bisection.h"
#include "frontend/compare/graph_run.h"

namespace frit::frontend {

/// Repeats a call that mismatched, with chosen ranges of the graph compiled and the rest run
/// eagerly.
class PartialCompile {
 public:
  explicit PartialCompile(const Mismatch& mismatch);

  /// Starts a run, with its own copies of the inputs that it might write.
  [[nodiscard]] GraphRun start() const;
  [[nodiscard]] GraphRun start_in_f64() const;
  /// Compiles the nodes from the run's position to `cut`, with the variant's settings, and runs
  /// them.
  void run_compiled(GraphRun& run, std::size_t cut) const;
  /// The outcome of the run, taking `values` as its results.
  [[nodiscard]] Outcome outcome_of(const GraphRun& run, std::span<const ir::ValueId> values) const;

  [[nodiscard]] const Lifetimes& lifetimes() const { return lifetimes_; }
  [[nodiscard]] const std::vector<runtime::Array>& inputs() const { return inputs_; }
  /// The variant's symbols, with the call's values as their examples.
  [[nodiscard]] std::vector<ir::SavedSymbol> called_symbols() const;

 private:
  struct Part {
    Variant variant;
    std::vector<ir::ValueId> inputs;
  };

  [[nodiscard]] Part compile(std::size_t first, std::size_t last,
                             std::vector<ir::SavedSymbol> symbols) const;

  const Mismatch& mismatch_;
  const ir::Graph& graph_;
  Lifetimes lifetimes_;
  /// Copies of the call's inputs on the CPU, which nothing writes.
  std::vector<runtime::Array> inputs_;
  std::vector<runtime::Array> to_copy_;
};

}  // namespace frit::frontend
