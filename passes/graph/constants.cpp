#include "passes/graph/constants.h"

#include <algorithm>
#include <cmath>
#include <concepts>
#include <limits>
#include <utility>

#include "ir/base/dtypes.h"

namespace frit::passes {
namespace {

using ir::Argument;
using ir::Primitive;
using ir::SymInt;

/// Rounds to the nearest f16 or bf16, ties to even.
double round_to_half(double value, DType dtype) {
  const bool is_f16 = dtype == DType::f16;
  const int fraction_bits = is_f16 ? 10 : 7;
  const int max_exponent = is_f16 ? 15 : 127;
  if (!std::isfinite(value) || value == 0) {
    return value;
  }
  const int last_place = std::max(std::ilogb(value), 1 - max_exponent) - fraction_bits;
  const double rounded = std::ldexp(std::nearbyint(std::ldexp(value, -last_place)), last_place);
  const bool overflows = std::fabs(rounded) >= std::ldexp(1.0, max_exponent + 1);
  return overflows ? std::copysign(HUGE_VAL, rounded) : rounded;
}

template <class Number>
double as_float(Number value, DType dtype) {
  if (dtype == DType::f64) {
    return static_cast<double>(value);
  }
  const auto single = static_cast<float>(value);
  if (dtype == DType::f32) {
    return single;
  }
  // An integer goes through f32, as in PyTorch.
  return round_to_half(std::floating_point<Number> ? static_cast<double>(value) : single, dtype);
}

template <class Integer>
std::int64_t truncated(double value) {
  constexpr Integer lowest = std::numeric_limits<Integer>::min();
  const double whole = std::trunc(value);
  const bool fits = whole >= static_cast<double>(lowest) && whole < -static_cast<double>(lowest);
  return fits ? static_cast<Integer>(whole) : lowest;
}

std::int64_t as_integer(double value, DType dtype) {
  if (dtype == DType::boolean) {
    return value != 0 ? 1 : 0;
  }
  if (dtype == DType::u64 && value >= 0x1p63) {
    value -= 0x1p64;
  }
  const bool is_wide = ir::truncation_dtype(dtype) == DType::i64;
  return ir::wrapped(is_wide ? truncated<std::int64_t>(value) : truncated<std::int32_t>(value),
                     dtype);
}

/// What integers and floats do alike.
template <class Number>
std::optional<Number> fold_order(Primitive primitive, Number a, Number b) {
  switch (primitive) {
    case Primitive::min:
      return a < b || std::isnan(a) ? a : b;
    case Primitive::max:
      return a > b || std::isnan(a) ? a : b;
    case Primitive::eq:
      return a == b;
    case Primitive::ne:
      return a != b;
    case Primitive::lt:
      return a < b;
    case Primitive::le:
      return a <= b;
    default:
      return std::nullopt;
  }
}

/// For f32, rounding these results again gives the correctly rounded one, as a double has more than
/// twice the bits.
std::optional<double> fold_floats(Primitive primitive, double a, double b) {
  switch (primitive) {
    case Primitive::neg:
      return -a;
    case Primitive::abs:
      return std::fabs(a);
    case Primitive::add:
      return a + b;
    case Primitive::sub:
      return a - b;
    case Primitive::mul:
      return a * b;
    case Primitive::div:
      return a / b;
    case Primitive::sqrt:
      return std::sqrt(a);
    case Primitive::floor:
      return std::floor(a);
    case Primitive::ceil:
      return std::ceil(a);
    case Primitive::trunc:
      return std::trunc(a);
    default:
      return fold_order(primitive, a, b);
  }
}

template <class Integer>
std::optional<std::int64_t> fold_integers(Primitive primitive, DType dtype, Integer a, Integer b) {
  // Unsigned arithmetic wraps.
  const auto left = static_cast<std::uint64_t>(a);
  const auto right = static_cast<std::uint64_t>(b);
  switch (primitive) {
    case Primitive::neg:
      return -left;
    case Primitive::abs:
      return std::cmp_less(a, 0) ? -left : left;
    case Primitive::add:
      return left + right;
    case Primitive::sub:
      return left - right;
    case Primitive::mul:
      return left * right;
    case Primitive::div:
      return b > 0 ? std::optional(a / b) : std::nullopt;
    case Primitive::rem:
      return b > 0 ? std::optional(a % b) : std::nullopt;
    case Primitive::bit_and:
      return a & b;
    case Primitive::bit_or:
      return a | b;
    case Primitive::bit_xor:
      return a ^ b;
    case Primitive::bit_not:
      return dtype == DType::boolean ? 1 - a : ~a;
    default:
      return fold_order(primitive, a, b);
  }
}

}  // namespace

std::optional<Argument> held_as(const Argument& literal, DType dtype) {
  if (ir::is_complex(dtype)) {
    return std::nullopt;
  }
  const bool floating = ir::is_floating(dtype);
  if (const auto* real = std::get_if<double>(&literal)) {
    return floating ? Argument(as_float(*real, dtype)) : SymInt(as_integer(*real, dtype));
  }
  const auto* flag = std::get_if<bool>(&literal);
  const SymInt integer = flag != nullptr ? SymInt(*flag) : std::get<SymInt>(literal);
  if (!integer.is_constant()) {
    return dtype == DType::i64 ? std::optional<Argument>(integer) : std::nullopt;
  }
  const std::int64_t value = integer.constant();
  return floating ? Argument(as_float(value, dtype)) : SymInt(ir::wrapped(value, dtype));
}

std::optional<Argument> fold(Primitive primitive, DType dtype, std::span<const Argument> operands) {
  if (ir::is_floating(dtype)) {
    return fold_floats(primitive, std::get<double>(operands.front()),
                       std::get<double>(operands.back()));
  }
  const auto& left = std::get<SymInt>(operands.front());
  const auto& right = std::get<SymInt>(operands.back());
  if (!left.is_constant() || !right.is_constant()) {
    return std::nullopt;
  }
  const auto result =
      ir::is_signed(dtype)
          ? fold_integers<std::int64_t>(primitive, dtype, left.constant(), right.constant())
          : fold_integers<std::uint64_t>(primitive, dtype, left.constant(), right.constant());
  return result ? std::optional<Argument>(SymInt(*result)) : std::nullopt;
}

}  // namespace frit::passes
