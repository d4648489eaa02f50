#pragma once

#include <optional>
#include <span>

#include "ir/program/expr.h"

namespace frit::codegen {

enum class Goal : std::uint8_t {
  throughput,
  /// The same for a CPU's vectors, where one lane that needs the C library takes all to it.
  vectors,
  /// For a scalar recurrence, where each result is awaited by the next iteration.
  latency
};

/// A transcendental primitive written in exact ones, within 3.5 ULP and with the C library's
/// special values. There is none for other primitives.
///
/// An expansion may hold the primitive itself as the slow arm of a `rarely`, where it stands for a
/// call of the C library, so it must not be expanded again.
std::optional<ir::Expr> expand_math(ir::Primitive primitive, std::span<const ir::Expr> operands,
                                    Goal goal = Goal::throughput);

/// The C library's `fmod`, bit for bit. It calls that only for a divisor of 0 or infinity, for NaN,
/// and where the quotient is 2^53 or more.
ir::Expr expand_fmod(ir::Expr dividend, ir::Expr divisor);

}  // namespace frit::codegen
