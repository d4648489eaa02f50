#pragma once

#include "ir/base/target.h"
#include "ir/graph/graph.h"
#include "ir/ops/call.h"

namespace frit::passes {

/// Rewrites a functional graph in primitives alone.
ir::Graph decompose(const ir::Graph& functional, const ir::Target& target = {});

/// One level of one call's decomposition, with a placeholder for each operand. It is the
/// `runtime::eager::Expander` by which eager runs the ops that have no kernel.
ir::Graph expand_once(const ir::Call<ir::TensorType>& call);

}  // namespace frit::passes
