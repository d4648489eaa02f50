#pragma once

#include "ir/graph/graph.h"
#include "ir/program/program.h"
#include "passes/loops/reasons.h"

namespace frit::passes {

/// Whether the node is a matmul, plain, mixed or packed, or a prim.packed_convolution.
bool is_matmul(const ir::Node& node);

/// The library call of such a node, without its operands and its result.
ir::LibraryCall matmul_call(const ir::Graph& graph, const ir::Node& node);

/// Marks the nodes that are best stored by a matmul's epilogue: those that end a pointwise chain
/// from it, and would otherwise be computed inside a window, a pad or a gather. Also the bytes in a
/// chain that goes on to join a later matmul's.
void require_epilogue_ends(const ir::Graph& graph, std::vector<Reason>& required);

/// Whether this is a convolution that gains more from contiguous channels than a copy costs.
bool wants_channels_last(const ir::LibraryCall& library_call);

}  // namespace frit::passes
