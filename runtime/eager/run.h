#pragma once

#include <vector>

#include "ir/graph/graph.h"
#include "ir/ops/call.h"
#include "runtime/core/array.h"

namespace frit::runtime::eager {

/// Writes a call in terms of simpler ops, with a placeholder for each operand.
using Expander = ir::Graph (*)(const ir::Call<ir::TensorType>& call);

/// Runs any op, views and writes included. The results have the layouts that its rule gives.
/// `expand` is asked only about an op that has no kernel.
std::vector<Array> run(const ir::Call<Array>& call, Expander expand);

/// Runs a graph whose sizes are constants, one node at a time.
std::vector<Array> run(const ir::Graph& graph, const std::vector<Array>& inputs, Expander expand);

}  // namespace frit::runtime::eager
