#pragma once

#include "ir/graph/graph.h"
#include "ir/program/boundary.h"

namespace frit::passes {

struct Functional {
  /// Takes the traced graph's inputs, and has one output for each of the boundary's destinations.
  ir::Graph graph;
  ir::Boundary boundary;
};

/// Takes a traced graph, and gives one without aliasing or writes. Each write makes a new version
/// of its storage, and each view is taken from the version that is current:
///
///   v = x[0]; v.copy_(y); return x + 1  ->  x1 = prim.update(x, y, ...); return x1, x1 + 1
///
/// The boundary then says that x1 goes to the input x. The pass may add guards, where a caller
/// could tell a view from a copy.
Functional functionalize(const ir::Graph& traced);

/// The same for the graph of a call, which gets its inputs and gives its results by value.
ir::Graph functionalize_subgraph(const ir::Graph& graph);

}  // namespace frit::passes
