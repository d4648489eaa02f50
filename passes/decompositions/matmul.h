#pragma once

#include "passes/decompositions/value.h"

// Pieces that matmul and attention have in common. The last two axes of a value are its matrices.
namespace frit::passes {

/// A vector stays as it is.
Value transposed(const Value& matrices);

/// Broadcasts the axes before the matrices.
Value with_batch(const Value& matrices, ir::Shape batch);

Value with_unit_axis(const Value& x, std::int64_t axis);

}  // namespace frit::passes
