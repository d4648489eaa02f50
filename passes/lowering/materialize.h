#pragma once

#include <vector>

#include "ir/graph/graph.h"
#include "passes/loops/cost_model.h"
#include "passes/loops/reasons.h"

namespace frit::passes {

/// Whether a call needs a buffer and loops of its own, or else can be computed inside each of its
/// readers. That follows from its role, except that a reduction of a few elements is unrolled, and
/// a concat of many pieces is too costly to choose among at each element.
bool fills_own_buffer(const ir::Graph& graph, const ir::Node& node);

/// For each node, why it gets a buffer. A node with no reason is computed inside its readers.
using Materialization = std::vector<Reason>;

/// The backward pass of fusion: weighs recomputing each value against storing it. Storing is the
/// safe side, as the forward pass removes a buffer whose readers end up in its kernel.
Materialization choose_stored(const ir::Graph& graph, const std::vector<Reason>& required,
                              const CostModel& model);

}  // namespace frit::passes
