#pragma once

#include <optional>
#include <vector>

#include "ir/base/target.h"
#include "ir/graph/graph.h"
#include "ir/program/boundary.h"

namespace frit::passes {

/// A graph of primitives, cut where the frozen inputs stop being all that matters.
struct FrozenSplit {
  /// Has the graph's inputs, reads only the frozen ones, and gives what is worth keeping: folded
  /// constants, and weights in panels.
  ir::Graph setup;
  ir::Boundary boundary;
  std::vector<std::size_t> frozen_inputs;
  /// Has the graph's inputs, followed by the outputs of the setup.
  ir::Graph rest;
};

/// None if nothing is worth computing once. No result changes, but for the order of sums. The
/// boundary becomes that of the rest. Inputs that it writes are never frozen.
std::optional<FrozenSplit> split_frozen(const ir::Graph& graph, ir::Boundary& boundary,
                                        std::vector<bool> is_frozen, const ir::Target& target);

}  // namespace frit::passes
