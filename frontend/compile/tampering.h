#pragma once

#include <functional>

#include "ir/graph/graph.h"
#include "ir/program/program.h"

namespace frit::frontend {

/// How tests plant a fault in the compiler, to see that `compare` finds it.
struct Tampering {
  /// Gives the graph that the passes take in place of the traced one.
  std::function<ir::Graph(const ir::Graph& traced)> with_graph;
  /// Edits what they made, before there is machine code.
  std::function<void(ir::Program& program)> with_program;
};

/// What this thread's compiles go through. Nothing in frit sets it.
const Tampering*& current_tampering();

}  // namespace frit::frontend
