#pragma once

#include <vector>

#include "ir/graph/graph.h"

namespace frit::passes {

/// For each node, whether it checks indices that only a scatter reads, each of them once. The
/// scatter's own loop can then check them, which saves a pass over as many indices as there are
/// values. `overwrites` marks the scatters that write in place, which must not begin before that.
std::vector<bool> checks_left_to_scatters(const ir::Graph& graph,
                                          const std::vector<bool>& overwrites);

}  // namespace frit::passes
