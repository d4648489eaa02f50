#pragma once

#include "ir/graph/graph.h"

namespace frit::passes {

/// Takes a functional graph of primitives, and gives a smaller one that computes the same bits. It
/// folds constants, applies identities, merges equal calls and drops unused ones, in linear time:
///
///   exp(x * 1) + exp(x) / (2 + 2)  ->  e = exp(x); e + e * 0.25
ir::Graph simplify(const ir::Graph& graph);

}  // namespace frit::passes
