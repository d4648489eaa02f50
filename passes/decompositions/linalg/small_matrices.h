#pragma once

#include "ir/ops/primitives/linalg.h"
#include "passes/decompositions/value.h"

// Factorisations and solves of small matrices, unrolled into arithmetic on their elements, with
// selects for the pivots. That fuses with the code around it, and its vectors run across a batch.
namespace frit::passes {

/// The code grows with the cube of this.
inline constexpr std::int64_t largest_small_order = 6;

/// Whether a call of prim.linalg or prim.solve can be unrolled: it is a Cholesky or an LU
/// factorisation, a permutation or a solve, and its matrices are real, small and of constant size.
bool is_small(const ir::Call<ir::TensorType>& call);

std::vector<Value> unrolled(const prim::Linalg<Value>& linalg);
std::vector<Value> unrolled(const prim::Solve<Value>& system);

}  // namespace frit::passes
