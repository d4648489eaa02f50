#pragma once

#include "ir/graph/graph.h"
#include "ir/ops/call.h"

namespace frit::passes {

/// Takes a functional graph of users' ops, and gives one of primitives alone, which is the same for
/// every target. Promotion, broadcasting and the widening of halves become nodes of their own:
///
///   add(x: f16[2, 3], y: f16[3])  ->  cast(add(cast(x, f32), broadcast(cast(y, f32))), f16)
ir::Graph decompose(const ir::Graph& functional);

/// One level of one call's decomposition, with a placeholder for each operand. Eager mode runs
/// the users' ops that have no kernel by this.
ir::Graph expand_once(const ir::Call<ir::TensorType>& call);

}  // namespace frit::passes
