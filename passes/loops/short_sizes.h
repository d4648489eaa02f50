#pragma once

#include "ir/graph/graph.h"

namespace frit::passes {

/// The symbolic sizes that, in the example call, are short innermost axes of a large tensor, such
/// as `s1` in an `f32[s0, s1]` of 50000 x 3 coordinates. Such an axis cannot fill a vector unless
/// it is unrolled, so the program gets a branch in which these sizes are constants. So are the
/// sides of many tiny matmuls, and the sizes of a loop's small state, which are found in
/// `decomposed`. The result is empty for a graph that is too large to compile twice.
ir::Shape find_short_sizes(const ir::Graph& traced, const ir::Graph& decomposed);

}  // namespace frit::passes
