#pragma once

#include <vector>

#include "passes/loops/sweeps.h"

// Rewrites of a kernel into one that suits a GPU, before any thread is given work.
namespace frit::passes::gpu {

/// Lets a scatter's updates run in any order, where that keeps its meaning: `y[index[i]] += x[i]`
/// becomes a pointwise kernel of atomic additions. Afterwards, every store that combines is atomic,
/// and a sweep with ordered axes and no accumulator is serial. Other kernels stay as they are.
std::vector<Kernel> parallelize_scatter(Kernel kernel, LoopContext& context);

/// Replaces the loads of a value that an earlier sweep stored with the value's expression, such as
/// `scratch[j]` with `exp(x[j])`. A thread that holds its share of the row in registers then reuses
/// the value, and any other computes it again.
void forward_rows(Kernel& kernel, LoopContext& context);

/// Cuts a pointwise kernel that reads against the order of memory into square tiles, each of which
/// one sweep loads into scratch in that order and a second reads in the other.
void tile_transposes(Kernel& kernel, LoopContext& context);

}  // namespace frit::passes::gpu
