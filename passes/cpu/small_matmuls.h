#pragma once

#include <optional>

#include "ir/graph/graph.h"

namespace frit::passes {

/// Replaces each tiny or skinny matmul by a product and a sum, which fuse with the ops around them.
/// The library call would spend its time on starting each matrix, or on lanes that hold no column.
/// Gives nothing if the graph has no such matmul.
///
///     prim.matmul(f32[n, 3, 3], f32[n, 3, 3])  ->  prim.reduce(prim.mul(...), sum, [2])
///
/// This runs just before lowering, so it also sees the sizes that a branch of the program fixes.
std::optional<ir::Graph> decompose_small_matmuls(const ir::Graph& graph);

}  // namespace frit::passes
