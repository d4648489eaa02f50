#pragma once

#include "ir/graph/graph.h"
#include "ir/program/program.h"
#include "passes/lowering/elements.h"

namespace frit::passes {

/// Whether the node is prim.attention or its backward.
bool is_attention(const ir::Node& node);

/// The library call of such a node, without its operands and any results but the first.
ir::LibraryCall attention_call(const ir::Graph& graph, const ir::Node& node, ir::Strided result);

/// If the operand is the node's mask, and repeats each element over a block of queries and keys,
/// gives the sizes of a block. Attention then skips the blocks that are hidden.
std::optional<std::array<std::int64_t, 2>> blocks_of_mask(const ir::Node& node, ir::ValueId operand,
                                                          Elements& elements, LoopContext& context);

/// The order in memory of a result's axes. With the heads of a token side by side, the usual
/// transpose and reshape to [batch, tokens, heads * width] costs no copy.
ir::Axes tokens_before_heads(ir::Axes order);

}  // namespace frit::passes
