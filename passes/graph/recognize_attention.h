#pragma once

#include "ir/graph/graph.h"

namespace frit::passes {

/// Takes and gives a simplified graph, in which attention that the user spelled out becomes one
/// call:
///
///   softmax(q @ k^T * scale + bias) @ v  ->  prim.attention(q, k, v, bias, scale=scale)
///
/// The scores may be scaled, then given a bias, then filled under a mask. Nothing else may read
/// them or the weights. Halves are left alone, since each of their steps must round. Keys and
/// values whose heads were repeated for groups of queries are read without the copies.
ir::Graph recognize_attention(ir::Graph graph);

}  // namespace frit::passes
