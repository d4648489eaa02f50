#pragma once

#include "ir/graph/graph.h"

namespace frit::passes {

/// Takes a simplified graph of primitives, and simplifies its branches and loops at any depth.
///
/// - Results that nothing reads are removed, as by `prune_control_flow`.
/// - A constant that a body captures moves into it, where it can be folded.
/// - A carry that the body leaves as it is counts as captured.
/// - What a loop computes from captured values alone moves ahead of the loop:
///
///     prim.for(body: h @ exp(w), captured=[w])  ->  e = exp(w); prim.for(body: h @ e,
///     captured=[e])
///
/// - A branch on a constant becomes the graph that it takes. One whose graphs are both tiny becomes
///   both of them and a select, which fuse with the work around them.
ir::Graph simplify_control_flow(ir::Graph graph);

}  // namespace frit::passes
