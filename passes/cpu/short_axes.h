#pragma once

#include "ir/graph/graph.h"
#include "passes/loops/sweeps.h"

// An innermost axis of a few elements, such as the three of a colour or a position, cannot fill a
// vector. Its neighbour can, once the short axis is written out.
namespace frit::passes {

/// Guards the value of each symbolic size that is a short innermost axis of a large tensor.
void pin_short_axes(const ir::Graph& traced);

/// Replaces each short axis along which memory is contiguous with a copy of the statements for each
/// of its points. The accesses that this leaves are interleaved, and are done by shuffles.
void unroll_short_axes(Kernel& kernel, LoopContext& context);

}  // namespace frit::passes
