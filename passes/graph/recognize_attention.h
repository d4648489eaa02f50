#pragma once

#include "ir/graph/graph.h"

namespace frit::passes {

/// In a simplified graph, makes prim.attention of each softmax(query * key) * value whose scores
/// and weights nothing else reads. The scores may be scaled, then given a bias, then filled under a
/// mask. Halves are left alone, since each of their steps must round.
///
/// Keys and values whose heads were repeated for groups of queries are read without the copies.
ir::Graph recognize_attention(ir::Graph graph);

}  // namespace frit::passes
