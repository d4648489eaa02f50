#pragma once

#include "ir/boundary.h"
#include "ir/graph.h"

namespace frit::passes {

bool has_complex_values(const ir::Graph& graph);

/// Rewrites a graph of primitives so that no value is complex. Complex inputs and destinations
/// become real, with a last axis for the two parts; what the caller gets back stays complex.
ir::Graph split_complex(const ir::Graph& decomposed, ir::Boundary& boundary);

}  // namespace frit::passes
