#pragma once

#include "ir/graph/graph.h"

namespace frit::passes {

/// Takes and gives a simplified graph, in which attention that the user spelled out becomes one
/// call:
///
///   softmax(q @ k^T * scale + bias) @ v  ->  prim.attention(q, k, v, bias, scale=scale)
///
/// The scores may be scaled, or go through any pointwise function (see score_function.h), then be
/// given a bias, and then be filled under a mask. Nothing else may read them or the weights, but
/// later nodes may read the softmax's maxima and sums. Weights that are rounded to a half are left
/// alone. Keys and values whose heads were repeated for groups of queries are read without the
/// copies. Without `has_score_functions`, scores that would need one are left alone.
ir::Graph recognize_attention(ir::Graph graph, bool has_score_functions);

}  // namespace frit::passes
