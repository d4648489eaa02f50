#pragma once

// Traces a callable into a graph of its own, in any mode. For example, tracing
//
//     [&](const Tensor& x) { return x * outer; }
//
// gives the graph `mul(arg0, captured0)`, and lists `outer` as its one capture.

#include <frit/tensor.h>

#include <functional>
#include <span>
#include <vector>

#include "ir/graph/graph.h"

namespace frit::frontend {

struct NestedGraph {
  /// Its inputs are the parameters, and then the captures. Its symbols and their guards are those
  /// of the trace around it.
  ir::Graph graph;
  /// The tensors from outside that the callable used, and a key for each of its random ops. They
  /// belong to the mode around the trace.
  std::vector<Tensor> captures;
};

struct NestedParameter {
  ir::TensorType type;
  Device device = {};
};

using NestedBody = std::function<std::vector<Tensor>(std::span<const Tensor> parameters)>;

/// None of the body's ops reach the mode around it.
NestedGraph trace_nested(const NestedBody& body, std::span<const NestedParameter> parameters);

}  // namespace frit::frontend
