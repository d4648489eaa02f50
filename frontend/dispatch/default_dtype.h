#pragma once

#include <frit/tensor.h>

#include "ir/ops/call.h"

namespace frit::frontend {

/// The rules of ops choose f32 where nothing says which float to use, so that a graph means the
/// same in every process. If the user has set another default, this spells it out in the call.
void apply_default_dtype(ir::Call<Tensor>& call);

}  // namespace frit::frontend
