#pragma once

#include <vector>

#include "ir/ops/op.h"

// What the rules of linear algebra share with its decompositions.
namespace frit::ir {

/// The sizes before the last two.
Shape batch_sizes(const Shape& matrices);

/// Whether the right side of a system is one vector, or one for each matrix, as PyTorch decides it.
bool is_vector_side(const Shape& matrices, const Shape& right);

/// The order of the axes of `tensorsolve`'s input, in which `dims` come last.
Axes with_axes_last(const Axes& dims, std::int64_t rank);

}  // namespace frit::ir
