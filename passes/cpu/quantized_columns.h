#pragma once

#include <optional>
#include <span>

#include "ir/program/library_call.h"
#include "passes/loops/stages.h"

namespace frit::passes {

/// Says whether a matmul's prologue computes `(code - zero) * scale` from bytes or nibbles, which
/// microkernels can unpack in registers. The arithmetic on a code may have any spelling, because it
/// is tried on every byte.
///
///     cast(i8(q[n, k] << 4) >> 4) * s[n, k / 32]   ->   signed codes of 4 bits, in groups of 32
///
/// The stage fills one column, `column_axes` choose which, and `buffers` are those of its launch.
std::optional<ir::QuantizedColumns> recognize_quantized_columns(
    const Stage& stage, const ir::Shape& column_axes, std::span<const ir::BufferId> buffers);

}  // namespace frit::passes
