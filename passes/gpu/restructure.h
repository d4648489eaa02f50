#pragma once

#include <vector>

#include "passes/loops/sweeps.h"

// Rewrites of a kernel into one that suits a GPU, before any thread is given work.
namespace frit::passes::gpu {

/// The longest row that a block keeps in its registers.
inline constexpr std::int64_t longest_register_row = 16384;

/// Frees a scatter from its order where that keeps its meaning. Afterwards, a store that combines
/// is atomic, and a sweep with ordered axes and no accumulator is serial. Other kernels stay.
std::vector<Kernel> parallelize_scatter(Kernel kernel, LoopContext& context);

/// Puts a value's expression where later sweeps load it. If a thread holds its share of the row in
/// registers, that is the very value that it has computed; otherwise it computes it again.
void forward_rows(Kernel& kernel, LoopContext& context);

/// Cuts a pointwise kernel that reads against the order of memory into square tiles, each of which
/// one sweep loads into scratch in that order and a second reads in the other.
void stage_transposes(Kernel& kernel, LoopContext& context);

}  // namespace frit::passes::gpu
