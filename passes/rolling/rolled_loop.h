#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "ir/graph/graph.h"
#include "ir/graph/value_map.h"
#include "passes/rolling/repeats.h"

namespace frit::passes {

/// Where a graph last reads each of its values. 0 stands for nowhere.
struct LastUses {
  explicit LastUses(const ir::Graph& graph);

  /// By a node that `collects`, and by any other.
  ir::ValueMap<std::uint32_t> collected;
  ir::ValueMap<std::uint32_t> read;
};

/// The parts of the prim.for that stands for a repeat. Values are named as in its first iteration.
struct RolledLoop {
  /// A value, and how many iterations ago it was made.
  using Carried = std::pair<ir::ValueId, std::uint32_t>;

  Repeat repeat;
  ir::SymInt index;
  ir::Graph body{ir::Graph::Form::functional};
  std::vector<Carried> carried = {};
  /// What each carry starts as. One that the body never reads has nothing.
  std::vector<std::optional<ir::ValueId>> first_values = {};
  std::vector<ir::ValueId> captured = {};
  /// The values that are collected, which become the ys.
  std::vector<ir::ValueId> collected = {};
};

/// Empty unless one body serves every iteration. `symbol` numbers the loop's index.
std::optional<RolledLoop> roll(const ir::Graph& graph, const Repeat& repeat, const LastUses& uses,
                               int symbol);

}  // namespace frit::passes
