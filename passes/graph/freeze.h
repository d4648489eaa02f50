#pragma once

#include <optional>
#include <vector>

#include "ir/graph/graph.h"
#include "ir/program/boundary.h"

namespace frit::passes {

/// One flag for each input: whether the caller lets it be frozen, and the graph does not write it.
std::vector<bool> choose_frozen(const ir::Boundary& boundary, std::vector<bool> may_freeze);

/// A node is fixed if it has the same value in every call. For each such node, this gives the bytes
/// of the largest frozen input that it depends on, which is 0 for a constant. The list is empty if
/// no input is frozen.
std::vector<std::optional<double>> find_fixed(const ir::Graph& graph,
                                              const std::vector<bool>& is_frozen);

/// A graph of primitives, cut in two.
struct FrozenSplit {
  /// Has the graph's inputs, reads only the frozen ones, and gives the values that are worth
  /// keeping, such as folded constants and packed weights.
  ir::Graph setup;
  /// The setup's boundary.
  ir::Boundary boundary;
  std::vector<std::size_t> frozen_inputs;
  /// Has the graph's inputs, followed by the outputs of the setup.
  ir::Graph rest;
};

/// Moves what depends only on frozen inputs into a graph that runs once. With `w` frozen,
///
///   x * exp(w)  ->  setup: exp(w)    rest: x * frozen0
///
/// The result is empty if nothing is worth keeping. Otherwise `boundary` becomes that of the rest.
std::optional<FrozenSplit> split_frozen(const ir::Graph& graph, ir::Boundary& boundary,
                                        const std::vector<bool>& is_frozen);

}  // namespace frit::passes
