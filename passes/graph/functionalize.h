#pragma once

#include "ir/graph/graph.h"
#include "ir/program/boundary.h"

namespace frit::passes {

struct Functional {
  /// Takes the traced graph's inputs, and has one output for each of the boundary's destinations.
  ir::Graph graph;
  ir::Boundary boundary;
};

/// Removes aliasing and writes: each write makes a new version of its storage, and each view reads
/// the version that is current. May add guards, where a caller could tell a view from a copy.
Functional functionalize(const ir::Graph& traced);

}  // namespace frit::passes
