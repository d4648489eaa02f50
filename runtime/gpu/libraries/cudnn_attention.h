#pragma once

#include "runtime/gpu/libraries/cudnn_graph.h"

namespace frit::runtime::gpu::cudnn {

/// Whether this version of cuDNN computes a prim.vendor_attention correctly. Its engines do not
/// check all of that themselves.
bool is_sound_attention(const Work& work, std::size_t version);

/// Adds a prim.vendor_attention. The graph's arguments are its operands and then its results.
/// cuDNN has fused engines for exactly these operations, in this order.
void add_attention(Graph& graph, const Work& work);

}  // namespace frit::runtime::gpu::cudnn
