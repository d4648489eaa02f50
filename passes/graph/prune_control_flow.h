#pragma once

#include <optional>
#include <span>

#include "ir/graph/graph.h"

namespace frit::passes {

/// Takes a functional graph, and removes from its branches and loops, at any depth, the results
/// that nothing reads, the work that only those need, and the operands that are then unused:
///
///   a, b = prim.for(body: (a + x, b * w), carry=[a0, b0], xs=[x], captured=[w]); return a
///     ->  a = prim.for(body: (a + x), carry=[a0], xs=[x]); return a
ir::Graph prune_control_flow(ir::Graph graph);

/// An input of a graph that is cut out of another.
struct Port {
  /// The value that it stands for, which need not have been an input. With none, it is unused.
  std::optional<ir::ValueId> value;
  ir::TensorType type;
};

/// The part of a functional graph that computes `outputs` from `inputs`, with its checks.
ir::Graph cut_out(const ir::Graph& graph, std::span<const Port> inputs,
                  std::span<const ir::ValueId> outputs);

bool has_control_flow(const ir::Graph& graph);

}  // namespace frit::passes
