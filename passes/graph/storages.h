#pragma once

#include <optional>

#include "ir/graph/graph.h"
#include "ir/graph/value_map.h"

// Which values of a traced graph share memory.
namespace frit::passes {

/// For each value, the input or fresh result whose storage it lies in.
ir::ValueMap<ir::ValueId> find_bases(const ir::Graph& traced);

/// Tracing chooses between a view and a copy as if no symbolic size were 0 or 1, and so may differ
/// from eager. If a write or a returned alias could show that, this gives the graph inferred again
/// with every such choice guarded.
std::optional<ir::Graph> with_exact_aliasing(const ir::Graph& traced);

}  // namespace frit::passes
