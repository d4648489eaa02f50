#pragma once

// The ops whose results have sizes that depend on data. In every mode, each computes its size as a
// tensor, asks the mode to make a size of that, and calls ops that are given it:
//
//   nonzero(x)  ->  nonzero_static(x, size_from(sum(x != 0)))

#include <frit/tensor.h>

#include <vector>

#include "ir/ops/call.h"

namespace frit::frontend {

bool is_sized_by_data(const ir::Call<Tensor>& call);
std::vector<Tensor> expand_sized_by_data(const ir::Call<Tensor>& call);

}  // namespace frit::frontend
