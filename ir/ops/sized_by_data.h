#pragma once

#include "ir/ops/op.h"

namespace frit::ir {

/// The rule of the ops whose results have sizes that depend on data. It raises, because no graph
/// holds such an op: frontend/dispatch/sized_by_data.h replaces it by ops that are given the size.
[[noreturn]] Results sized_by_data(const Call<TensorType>& call);

}  // namespace frit::ir
