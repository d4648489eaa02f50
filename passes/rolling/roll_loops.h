#pragma once

#include <optional>

#include "ir/graph/graph.h"

namespace frit::passes {

/// Makes a prim.for of each loop that the trace has unrolled, so that later passes see its body
/// once. It takes a functional graph before decomposition, and gives nothing if no loop is worth
/// rolling. Offsets and sizes that advance evenly come to depend on a loop index
/// (ir/sizes/loop_index.h), and loops of loops are rolled in turn.
///
///     a1 = update(a0, a0[1:] * 2, at 1)
///     a2 = update(a1, a1[2:] * 2, at 2)    ->    a99 = for i < 99, with a = a0:
///     ...                                                update(a, a[i + 1:] * 2, at i + 1)
///
/// Whatever later passes guard about those indices must be checked by `holds_in_every_iteration`.
std::optional<ir::Graph> roll_loops(const ir::Graph& graph);

}  // namespace frit::passes
