#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace frit::ir {

/// The scalar operations that code generators implement. Operands have the result's dtype unless
/// noted. The halves take only `cast`, `bitcast` and `select`. None traps or is undefined.
enum class Primitive : std::uint8_t {
  // Integers wrap. On bool, add and max are "or"; mul and min are "and".
  neg,
  abs,
  add,
  sub,
  mul,
  div,  ///< Integers round toward zero; x / 0 is 0 and the lowest value over -1 is itself.
  rem,  ///< Has the sign of the dividend, as fmod. For integers, x % 0 is 0.
  min,  ///< a < b or a is NaN ? a : b
  max,  ///< a > b or a is NaN ? a : b

  // Exact, on floats.
  fma,
  sqrt,
  floor,
  ceil,
  trunc,
  round,  ///< Ties go to even.
  copysign,

  // The result is bool.
  eq,
  ne,
  lt,
  le,

  // On integers and bool. A shift by a negative count, or by the width or more, moves all bits out.
  bit_and,
  bit_or,
  bit_xor,
  bit_not,
  shift_left,
  shift_right,  ///< Keeps the sign of a signed dtype.

  select,  ///< The first operand is bool.
  /// Floats become integers by truncation to the `truncation_dtype`; NaN and values out of its
  /// range give its lowest value. For u64, a float of 2^63 or more is first lowered by 2^64.
  /// Converting an integer wraps. An f64 rounds once to a half, and an integer goes through f32.
  cast,
  bitcast,

  // Transcendental, on floats.
  exp,
  exp2,
  expm1,
  log,
  log2,
  log10,
  log1p,
  sin,
  cos,
  tan,
  asin,
  acos,
  atan,
  atan2,
  hypot,
  sinh,
  cosh,
  tanh,
  asinh,
  acosh,
  atanh,
  erf,
  erfc,
  pow,
};

struct PrimitiveInfo {
  Primitive primitive;
  std::string_view name;  ///< For a transcendental, also the name of the C library's function.
  int arity;
  int cost;  ///< Roughly, in vector instructions.
};

std::span<const PrimitiveInfo> all_primitives();
const PrimitiveInfo& info_of(Primitive primitive);

inline bool is_transcendental(Primitive primitive) {
  return primitive >= Primitive::exp;
}
inline bool is_comparison(Primitive primitive) {
  return primitive >= Primitive::eq && primitive <= Primitive::le;
}

/// NaN wins min, max and the arg-reductions, which give the first winner as an i64.
enum class Reduction : std::uint8_t { sum, prod, min, max, argmin, argmax };

std::string_view name_of(Reduction reduction);
Reduction parse_reduction(std::string_view name);

inline bool finds_position(Reduction reduction) {
  return reduction >= Reduction::argmin;
}

}  // namespace frit::ir
