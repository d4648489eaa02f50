#pragma once

#include "ir/graph/graph.h"

namespace frit::passes {

/// The `runtime::eager::Expander`, by which eager mode runs a call that has no kernel. A user's op
/// gives one level of its decomposition, and a transform its expansion. The primitives that those
/// hold are written in terms of users' ops, whose kernels are plain loops.
ir::Graph expand_for_eager(const ir::Call<ir::TensorType>& call);

}  // namespace frit::passes
