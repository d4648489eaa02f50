#pragma once

#include "passes/cpu/schedule.h"

namespace frit::passes {

/// The most elements in one tile that is transposed.
inline constexpr std::int64_t largest_transposed_tile = 16384;

/// Finds pairs of nested loops, one of them in vectors, with an access that is contiguous along the
/// other. The access goes to a tile in scratch instead, which is transposed in registers on its way
/// from or to memory.
///
///     for i, vector j: f(x[n*j + i])   ->   for vector j, vector i: tile[i, j] = x[n*j + i]
///                                           for i, vector j: f(tile[i, j])
void tile_transposes(Schedule& schedule, LoopContext& context);

}  // namespace frit::passes
