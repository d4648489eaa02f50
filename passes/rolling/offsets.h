#pragma once

// Splits a node into the integers that may advance from one iteration of a loop to the next, and
// everything else. `select(x, dim=0, index=7)` has the offsets 0 and 7, and then its result's
// sizes.

#include <cstdint>
#include <vector>

#include "ir/graph/graph.h"

namespace frit::passes {

struct Description {
  /// Nodes with equal patterns make the same call, but for their operands and their offsets.
  std::vector<std::int64_t> pattern;
  /// The constant parts of the integers in its arguments, graphs included, and in its sizes.
  /// A whole number of floating type is one too.
  std::vector<std::int64_t> offsets;
};

/// Appends to the description, so that many nodes can share its memory.
void describe(const ir::Graph& graph, const ir::Node& node, Description& into);

/// The call that a node makes `index` iterations later, if it makes that of `next` after one. A
/// whole number that advances becomes an integer.
ir::Call<ir::ValueId> advanced(const ir::Graph& graph, const ir::Node& node, const ir::Node& next,
                               const ir::SymInt& index);

}  // namespace frit::passes
