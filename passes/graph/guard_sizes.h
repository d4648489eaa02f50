#pragma once

#include "ir/graph/graph.h"

namespace frit::passes {

/// Kernels compute symbolic integers in i64, which wraps, but a size stands for an integer that
/// does not. Guards are evaluated with checked arithmetic, so this gives each integer that the
/// graph computes from its symbols a guard that can fail only by raising: `x * (n**3 % 7)` gets
/// `n**3 % 7 <= 2^63 - 1`, and a call for which n**3 overflows raises before any kernel runs.
void guard_sizes(const ir::Graph& graph);

}  // namespace frit::passes
