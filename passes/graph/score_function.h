#pragma once

#include <optional>
#include <set>

#include "ir/graph/graph.h"

namespace frit::passes {

/// The part of a graph that turns attention's dot products into its scores, one element at a time.
///
///     tanh(q @ k^T / cap) * cap + slopes[head] * (key - query)
///
/// It holds all that is as large as a matrix of scores, and the indices of which that is made.
/// Anything smaller, such as `slopes`, is computed outside and captured.
struct ScoreFunction {
  /// The matmul of the queries and the keys.
  ir::ValueId dots;
  ir::ValueId scores;
  std::set<ir::ValueId> nodes;
  /// The nodes that depend on the dot products.
  std::set<ir::ValueId> dependents;
  std::set<ir::ValueId> captured;

  /// None unless each score depends on the dot product at its own position, and on no other.
  /// `sizes` are those of the scores, and end with the queries and the keys.
  static std::optional<ScoreFunction> find(const ir::Graph& graph, ir::ValueId scores,
                                           const ir::Shape& sizes);

  /// The function as a graph that takes dot products of these sizes, and then what is captured.
  [[nodiscard]] ir::Subgraph outline(const ir::Graph& graph, const ir::Shape& sizes) const;
};

/// Whether attention should read a bias from memory, and not compute it in its score function. It
/// can then skip the keys that the bias hides, and a bias that heads share is computed once.
bool is_worth_storing(const ir::Graph& graph, ir::ValueId bias, const ir::Shape& sizes);

}  // namespace frit::passes
