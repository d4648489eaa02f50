#pragma once

// Traces a callable into a graph of its own, in any mode. For example, tracing
//
//     [&](const Tensor& x) { return x * outer; }
//
// gives the graph `mul(arg0, captured0)`, and lists `outer` as its one capture.

#include <frit/tensor.h>

#include <cstdint>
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
  /// The tensor from outside that the parameter stands for or starts from, if there is one.
  Tensor argument = {};
  /// Set unless the parameter is the argument. It makes the parameter's first value, eagerly, from
  /// the argument's.
  std::function<Tensor(const Tensor&)> first_value = {};
};

/// What the callable is.
enum class Nested : std::uint8_t { transformed_function, branch, loop_body };

using NestedBody = std::function<std::vector<Tensor>(std::span<const Tensor> parameters)>;

/// None of the body's ops reach the mode around it, except that a transformed function has that
/// mode compute the sizes which depend on data. It can then be differentiated as if they were
/// given. Other callables bind such sizes in their own graphs.
NestedGraph trace_nested(const NestedBody& body, std::span<const NestedParameter> parameters,
                         Nested kind = Nested::transformed_function);

}  // namespace frit::frontend
