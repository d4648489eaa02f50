#pragma once

#include "ir/graph/graph.h"
#include "ir/program/boundary.h"

namespace frit::passes {

bool has_complex_values(const ir::Graph& graph);

/// Rewrites a graph of primitives so that no value is complex. Complex inputs and destinations
/// become other views of the same memory; what the caller gets back stays complex.
ir::Graph split_complex(const ir::Graph& decomposed, ir::Boundary& boundary);

}  // namespace frit::passes
