#pragma once

#include "frontend/compile/compiler.h"

namespace frit::testing {

/// While it lives, what this thread compiles has these faults:
/// - `gelu` is decomposed to its tanh approximation.
/// - `index_select` wraps the indices that it should refuse.
/// - `cumsum` of more than 12 elements multiplies.
/// - `cosh` of a tensor that is not contiguous is `sinh`.
/// - `roll` makes the compiler raise.
/// - A kernel in which `sin` is fused with `tanh` computes `cos` in its place.
/// - A program that has packed a frozen matrix computes `asinh` for `atan`.
class PlantedFaults : public frontend::Compiler {
 public:
  [[nodiscard]] passes::Compilation run_passes(const ir::Graph& traced, const ir::Target& target,
                                               const passes::PassObserver& observe,
                                               const std::vector<bool>& may_freeze) const override;

 private:
  Scope scope_{*this};
};

}  // namespace frit::testing
