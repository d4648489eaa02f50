#pragma once

#include <cstddef>
#include <optional>

#include "ir/graph/graph.h"

namespace frit::passes {

struct TabulatedGraph {
  ir::Graph graph;
  /// How many of its nodes are the entries of tables.
  std::size_t entries = 0;
};

/// Where an op is called with many different floats, as in a loop that computes `cos(n * dt)` in
/// Python, makes it read them from a table. The positions in the table advance evenly, so the loop
/// can be rolled. Empty if there is no such op.
///
///     y1 = y0 + 0.54        ->    table = stack(0.54, -0.42, ...)
///     y2 = y1 + -0.42             y1 = y0 + table[0]
///     ...                         y2 = y1 + table[1]
std::optional<TabulatedGraph> tabulate_constants(const ir::Graph& functional);

}  // namespace frit::passes
