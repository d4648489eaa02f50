#pragma once

#include "frontend/dispatch/control_flow.h"
#include "ir/graph/graph.h"

namespace frit::frontend {

/// Hands a branch or a loop to this thread's innermost mode.
Tensors run_control_flow(const ControlFlow& flow);

/// For each input of a traced graph, whether the graph writes its memory.
std::vector<bool> written_inputs_of(const ir::Graph& traced);

/// Pairs of a traced graph's inputs, of which a branch or a loop writes the first and uses the
/// second. It works on a copy of the first, so it would be wrong if the two overlapped.
std::vector<std::pair<std::size_t, std::size_t>> inputs_kept_apart(const ir::Graph& traced);

}  // namespace frit::frontend
