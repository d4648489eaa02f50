#pragma once

#include "ir/graph/graph.h"

namespace frit::passes {

/// Folds constants, applies identities that keep every bit, merges equal nodes and drops unused
/// ones, in a functional graph of primitives. Takes linear time.
ir::Graph simplify(const ir::Graph& graph);

}  // namespace frit::passes
