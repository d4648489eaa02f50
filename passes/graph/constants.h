#pragma once

#include <optional>
#include <span>

#include "ir/ops/op.h"

// Scalar arithmetic at compile time, with the bits that generated code would give.
namespace frit::passes {

/// The literal as `dtype` holds it: a double for a float, otherwise an integer, with 0 and 1 for
/// bool, and the bits for u64. None if that is not known, as for a size in anything but i64, or if
/// `dtype` is complex.
std::optional<ir::Argument> held_as(const ir::Argument& literal, DType dtype);

/// Applies an arithmetic, bitwise or comparison primitive to values held as `dtype`. The result is
/// yet to be converted by `held_as`. None for the primitives that are left to run time.
std::optional<ir::Argument> fold(ir::Primitive primitive, DType dtype,
                                 std::span<const ir::Argument> operands);

}  // namespace frit::passes
