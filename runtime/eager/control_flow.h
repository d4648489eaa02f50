#pragma once

#include <functional>
#include <vector>

#include "ir/graph/graph.h"
#include "ir/ops/call.h"
#include "runtime/core/array.h"

namespace frit::runtime::eager {

using RunGraph = std::function<std::vector<Array>(const ir::Graph&, const std::vector<Array>&)>;

/// Fills `outs` with the results of a primitive of ir/ops/primitives/control_flow.h.
void run_control_flow(const std::vector<Array>& outs, const ir::Call<Array>& call,
                      const RunGraph& run_graph);

}  // namespace frit::runtime::eager
