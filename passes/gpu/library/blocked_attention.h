#pragma once

#include <vector>

#include "ir/base/target.h"
#include "passes/decompositions/value.h"

// Attention as matmuls and a softmax, for one block of queries at a time, so that its memory is
// linear in the length. Keys and values are neither widened nor repeated for groups of heads.
namespace frit::passes::gpu {

/// The attention has no score function.
std::vector<Value> in_blocks(const prim::Attention<Value>& attention, const ir::Target& target);
std::vector<Value> in_blocks(const prim::AttentionBackward<Value>& backward,
                             const ir::Target& target);

}  // namespace frit::passes::gpu
