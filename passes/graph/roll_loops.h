#pragma once

#include <optional>

#include "ir/graph/graph.h"

namespace frit::passes {

/// Makes a prim.for of each loop that the trace has unrolled, so that later passes see its body
/// once. It takes a graph of primitives, before `simplify` has merged parts of its iterations, and
/// gives nothing if the graph is short or has no such loop. Offsets that advance evenly become
/// arithmetic on the index, and loops of loops are rolled in turn.
///
///     a1 = update(a0, slice(a0, 0) * 2, at 1)
///     a2 = update(a1, slice(a1, 1) * 2, at 2)    ->    a99 = for i < 99, with a = a0:
///     ...                                                scatter(a, gather(a, i) * 2, i + 1)
std::optional<ir::Graph> roll_loops(const ir::Graph& graph);

}  // namespace frit::passes
