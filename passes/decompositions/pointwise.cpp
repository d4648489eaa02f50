// The operands arrive with one shape and, conditions apart, one dtype.

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "ir/base/dtypes.h"
#include "ir/base/halves.h"
#include "passes/decompositions/table.h"

namespace frit::passes {
namespace {

using MaybeValue = std::optional<Value>;
using Operands = Decomposition::Operands;
using ir::Primitive;

template <Primitive primitive>
std::vector<Value> directly(const Context& context, const ir::Call<Value>& call) {
  return context.builder.emit(ir::call_of(primitive, call.operands));
}

/// For the ops that are named after their primitive.
std::vector<Value> by_name(const Context& context, const ir::Call<Value>& call) {
  const auto info =
      std::ranges::find(ir::all_primitives(), call.op->name, &ir::PrimitiveInfo::name);
  ensure(info != ir::all_primitives().end(), "the op is named after a primitive");
  return context.builder.emit(ir::call_of(info->primitive, call.operands));
}

Value multiply_add(const Value& a, const Value& b, const Value& c) {
  return ir::is_floating(a.dtype()) ? emit(Primitive::fma, {a, b, c}) : a * b + c;
}

Value add(const Value& x, const Value& y, const MaybeValue& alpha) {
  return alpha ? multiply_add(*alpha, y, x) : emit(Primitive::add, {x, y});
}

Value sub(const Value& x, const Value& y, const MaybeValue& alpha) {
  return alpha ? multiply_add(-*alpha, y, x) : emit(Primitive::sub, {x, y});
}

Value addcmul(const Value& x, const Value& a, const Value& b, const MaybeValue& value) {
  return multiply_add(value ? *value * a : a, b, x);
}

Value addcdiv(const Value& x, const Value& a, const Value& b, const MaybeValue& value) {
  return x + (value ? *value * a : a) / b;
}

// Starting from the nearer end makes weights 0 and 1 exact.
Value lerp(const Value& start, const Value& end, const Value& weight) {
  const Value near_start = abs(weight) < 0.5;
  const Value step = where(near_start, weight, weight - 1);
  const Value distance = end - start;
  return multiply_add(step, distance, where(near_start, start, end));
}

/// The second operand, which raises where it is an integer 0.
Value checked_divisor(const Context& context, const Value& divisor) {
  const auto known = context.given.operands[1].known_number();
  // A larger number might wrap to 0.
  const bool is_safe = known && *known != 0 && std::abs(*known) <= INT8_MAX;
  if (!ir::is_integer(divisor.dtype()) || is_safe) {
    return divisor;
  }
  return emit(
      prim::Check{divisor, divisor != 0, context.given.op->name + ": integer division by zero"});
}

/// Whether division toward zero, which left `rest`, overshot the floor.
Value overshoots(const Value& rest, const Value& divisor) {
  const Value signs_differ = (rest < 0) ^ (divisor < 0);
  return signs_differ & (rest != 0);
}

Value fmod(const Context& context, const Value& x, const Value& y) {
  return emit(Primitive::rem, {x, checked_divisor(context, y)});
}

Value remainder(const Context& context, const Value& x, const Value& y) {
  const Value rest = fmod(context, x, y);
  return where(overshoots(rest, y), rest + y, rest);
}

Value floor_divide(const Context& context, const Value& x, const Value& y) {
  const Value rest = fmod(context, x, y);
  const Value quotient = emit(Primitive::div, {ir::is_integer(x.dtype()) ? x : x - rest, y});
  Value lowered = where(overshoots(rest, y), quotient - 1, quotient);
  if (ir::is_integer(x.dtype())) {
    return lowered;
  }
  // The division above may have rounded to just below the integer that it stands for.
  const Value floored = floor(lowered);
  const Value nearest = where(lowered - floored > 0.5, floored + 1, floored);
  const Value exact = x / y;
  return where(y == 0, exact, where(lowered == 0, call("copysign", 0, exact), nearest));
}

Value div(const Context& context, const Value& x, const Value& y,
          const std::optional<std::string>& rounding_mode) {
  if (rounding_mode == "floor") {
    return floor_divide(context, x, y);
  }
  const Value quotient = emit(Primitive::div, {x, checked_divisor(context, y)});
  return rounding_mode ? call("trunc", quotient) : quotient;
}

/// The exponents for which PyTorch does not call pow.
struct Shortcut {
  double exponent;
  Value (*power)(const Value& x);
};
constexpr std::array<Shortcut, 8> shortcuts{{
    {0, [](const Value& x) { return full_like(x, 1); }},
    {1, [](const Value& x) { return x; }},
    {2, [](const Value& x) { return x * x; }},
    {3, [](const Value& x) { return x * x * x; }},
    {0.5, [](const Value& x) { return sqrt(x); }},
    {-0.5, [](const Value& x) { return rsqrt(x); }},
    {-1, [](const Value& x) { return 1 / x; }},
    {-2, [](const Value& x) { return 1 / (x * x); }},
}};

Value float_power(const Value& x, const Value& exponent, const Value& given) {
  const auto known = given.known_number();
  for (const Shortcut& shortcut : shortcuts) {
    if (known == shortcut.exponent) {
      return shortcut.power(x);
    }
  }
  Value power = emit(Primitive::pow, {x, exponent});
  if (given.type().is_number && !known) {
    for (const Shortcut& shortcut : shortcuts) {
      power = where(given == shortcut.exponent, shortcut.power(x), power);
    }
  }
  return power;
}

Value constant_integer_power(Value x, std::int64_t exponent) {
  Value power = full_like(x, 1);
  for (; exponent > 0; exponent /= 2) {
    power = exponent % 2 == 1 ? power * x : power;
    x = x * x;
  }
  return power;
}

/// By squaring, for a third of the exponent's bits. By then the square of an even number has
/// wrapped to 0. That of an odd one is 1 + t, where the cube of t wraps to 0, so three terms of the
/// binomial series give the rest of the power.
Value integer_power(const Value& x, const Value& exponent) {
  const auto bits = static_cast<int>(8 * size_of(x.dtype()));
  const Value one = full_like(x, 1);
  Value power = one;
  Value square = x;
  Value rest = exponent;
  for (int left = std::max(((bits + 2) / 3) - 2, 4); left > 0; --left) {
    power = where(cast(rest & one, DType::boolean), power * square, power);
    square = square * square;
    rest = rest >> one;
  }
  const Value t = square - one;
  const Value series = one + (rest * t) * (one + (rest - one) * (t >> one));
  power = where(rest == 0, power, where(square == 0, square, power * series));
  // Only 1 and -1 have integer reciprocals, and for them the bits of a negative exponent serve.
  return where((exponent >= 0) | (abs(x) == 1), power, 0);
}

Value pow(const Context& context, const Value& x, const Value& exponent) {
  const Value& given = context.given.operands[1];
  if (!ir::is_integer(x.dtype())) {
    return float_power(x, exponent, given);
  }
  if (const auto known = given.known_number(); known && *known >= 0 && *known <= INT8_MAX) {
    return constant_integer_power(x, static_cast<std::int64_t>(*known));
  }
  if (!given.type().is_number) {
    return integer_power(x, exponent);
  }
  return integer_power(x,
                       emit(prim::Check{exponent, broadcast_to(given >= 0, x.sizes()),
                                        "pow: an integer cannot be raised to a negative number"}));
}

Value magnitude(const Value& x) {
  return cast(emit(Primitive::abs, {x}), ir::real_dtype(x.dtype()));
}

Value sign(const Value& x) {
  return x.dtype() == DType::boolean ? x : cast(x > 0, x.dtype()) - cast(x < 0, x.dtype());
}

Value real_part(const Value& z) {
  return emit(prim::Real{z});
}

Value imaginary_part(const Value& z) {
  return emit(prim::Imag{z});
}

// The operands of these two have been promoted to the dtype of the result.
Value from_parts(const Value& real, const Value& imag) {
  return emit(prim::Complex{real_part(real), real_part(imag)});
}

Value polar(const Value& length, const Value& angle) {
  const Value re = real_part(length) * call("cos", real_part(angle));
  return emit(prim::Complex{re, real_part(length) * call("sin", real_part(angle))});
}

Value conjugate(const Value& z) {
  return ir::is_complex(z.dtype()) ? emit(prim::Complex{real_part(z), -imaginary_part(z)}) : z;
}

Value angle(const Value& z) {
  if (ir::is_complex(z.dtype())) {
    return call("atan2", imaginary_part(z), real_part(z));
  }
  const Value is_negative = call("copysign", full_like(z, 1), z) < 0;
  return where(isnan(z), z, where(is_negative, full_like(z, std::numbers::pi), 0));
}

// Dividing by the larger part first keeps the magnitude in range.
Value direction(const Value& z) {
  if (!ir::is_complex(z.dtype())) {
    return sign(z);
  }
  const Value larger = maximum(abs(real_part(z)), abs(imaginary_part(z)));
  const Value re = real_part(z) / larger;
  const Value im = imaginary_part(z) / larger;
  const Value length = sqrt(re * re + im * im);
  return where(larger == 0, 0, emit(prim::Complex{re / length, im / length}));
}

Value square(const Value& x) {
  return x * x;
}

Value reciprocal(const Value& x) {
  return 1 / x;
}

Value reciprocal_sqrt(const Value& x) {
  return 1 / sqrt(x);
}

/// For floor, ceil and trunc.
std::vector<Value> whole(const Context& context, const ir::Call<Value>& call) {
  return ir::is_integer(call.operands[0].dtype()) ? call.operands : by_name(context, call);
}

Value round(const Value& x, std::int64_t decimals) {
  if (decimals == 0) {
    return ir::is_integer(x.dtype()) ? x : emit(Primitive::round, {x});
  }
  const double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  return decimals > 0 ? call("round", x * scale) / scale : call("round", x / scale) * scale;
}

// The bounds come first, so that a tie between -0 and 0 keeps the input.
Value clamp(Value x, const MaybeValue& low, const MaybeValue& high) {
  x = low ? maximum(*low, x) : x;
  return high ? minimum(*high, x) : x;
}

Value hardtanh(const Context& context, const Value& x, double low, double high) {
  const auto bound = [&](double given) {
    return full_like(x, ir::is_half(context.result().dtype) ? ir::rounded_to_odd(given) : given);
  };
  return clamp(x, bound(low), bound(high));
}

Value relu(const Value& x) {
  return maximum(0, x);
}

Value leaky_relu(const Value& x, double negative_slope) {
  return where(x > 0, x, x * negative_slope);
}

Value elu(const Value& x, double alpha, double scale, double input_scale) {
  const auto times = [&](double factor) { return factor == 1 ? x : x * factor; };
  const Value above = times(scale);
  return where(x > 0, above, call("expm1", times(input_scale)) * (alpha * scale));
}

Value fmin(const Value& x, const Value& y) {
  return where(isnan(y) | (x <= y), x, y);
}

Value fmax(const Value& x, const Value& y) {
  return where(isnan(y) | (x >= y), x, y);
}

Value signbit(const Value& x) {
  return (ir::is_floating(x.dtype()) ? call("copysign", full_like(x, 1), x) : x) < 0;
}

Value softplus(const Value& x, double beta, double threshold) {
  const Value scaled = x * beta;
  return where(scaled > threshold, x, call("log1p", exp(scaled)) / beta);
}

Value sigmoid(const Value& x) {
  Value plain = 1 / (1 + exp(-x));
  if (!ir::is_complex(x.dtype())) {
    return plain;
  }
  // That sum cancels near the poles, which lie on the imaginary axis.
  return where(abs(call("real", x)) < 1, (1 + call("tanh", x * 0.5)) * 0.5, plain);
}

Value silu(const Value& x) {
  return ir::is_complex(x.dtype()) ? x * sigmoid(x) : x / (1 + exp(-x));
}

Value gelu(const Value& x, const std::string& approximate) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  if (approximate == "none") {
    return x * 0.5 * (1 + call("erf", x * (1 / sqrt2)));
  }
  // (1 + tanh(u)) / 2 is 1 / (1 + exp(-2u)), which is cheaper and does not cancel.
  constexpr double linear = -2 * sqrt2 * inv_sqrtpi;
  return x / (1 + exp(x * (x * x * (linear * 0.044715) + linear)));
}

Value greater(const Value& x, const Value& y) {
  return y < x;
}

Value greater_equal(const Value& x, const Value& y) {
  return y <= x;
}

Value is_nan(const Value& x) {
  return emit(Primitive::ne, {x, x});
}

Value is_finite(const Value& x) {
  return ~isnan(x * 0);
}

Value is_infinite(const Value& x) {
  if (ir::is_complex(x.dtype())) {
    return is_infinite(real_part(x)) | is_infinite(imaginary_part(x));
  }
  if (!ir::is_floating(x.dtype())) {
    return x.builder().full(x.sizes(), false, DType::boolean);
  }
  return abs(x) == std::numeric_limits<double>::infinity();
}

Value masked_fill(const Value& x, const Value& mask, const Value& value) {
  return emit(Primitive::select, {mask, value, x});
}

Value number(const Context& context, const ir::Argument& value) {
  return context.builder.number(value);
}

Value convert(const Context& context, const Value& x) {
  return cast(x, context.result().dtype);
}

}  // namespace

std::vector<Decomposition> pointwise_decompositions() {
  std::vector<Decomposition> table = {
      {"add", decomposition<add>},
      {"sub", decomposition<sub>},
      {"div", decomposition<div>},
      {"floor_divide", decomposition<floor_divide>},
      {"remainder", decomposition<remainder>},
      {"fmod", decomposition<fmod>},
      {"pow", decomposition<pow>},
      {"lerp", decomposition<lerp>},
      {"addcmul", decomposition<addcmul>},
      {"addcdiv", decomposition<addcdiv>},
      {"abs", decomposition<magnitude>},
      {"sign", decomposition<sign>},
      {"sgn", decomposition<direction>},
      {"complex", decomposition<from_parts>},
      {"polar", decomposition<polar>},
      {"conj_physical", decomposition<conjugate>},
      {"angle", decomposition<angle>},
      {"square", decomposition<square>},
      {"reciprocal", decomposition<reciprocal>},
      {"rsqrt", decomposition<reciprocal_sqrt>},
      {"floor", whole},
      {"ceil", whole},
      {"trunc", whole},
      {"round", decomposition<round>},
      {"minimum", directly<Primitive::min>},
      {"maximum", directly<Primitive::max>},
      {"clamp", decomposition<clamp>},
      {"hardtanh", decomposition<hardtanh>},
      {"relu", decomposition<relu>},
      {"leaky_relu", decomposition<leaky_relu>},
      {"elu", decomposition<elu>},
      {"signbit", decomposition<signbit>},
      {"softplus", decomposition<softplus>},
      {"sigmoid", decomposition<sigmoid>},
      {"silu", decomposition<silu>},
      {"gelu", decomposition<gelu>},
      {"gt", decomposition<greater>},
      {"ge", decomposition<greater_equal>},
      {"isnan", decomposition<is_nan>},
      {"isinf", decomposition<is_infinite>},
      {"isfinite", decomposition<is_finite>},
      {"logical_not", directly<Primitive::bit_not>},
      {"logical_and", directly<Primitive::bit_and>},
      {"logical_or", directly<Primitive::bit_or>},
      {"logical_xor", directly<Primitive::bit_xor>},
      {"bitwise_not", directly<Primitive::bit_not>},
      {"bitwise_and", directly<Primitive::bit_and>},
      {"bitwise_or", directly<Primitive::bit_or>},
      {"bitwise_xor", directly<Primitive::bit_xor>},
      {"bitwise_left_shift", directly<Primitive::shift_left>},
      {"bitwise_right_shift", directly<Primitive::shift_right>},
  };
  for (const auto* name : {"neg", "mul", "sqrt", "copysign", "eq", "ne", "lt", "le"}) {
    table.push_back({name, by_name});
  }
  for (const ir::PrimitiveInfo& info : ir::all_primitives()) {
    if (ir::is_transcendental(info.primitive) && info.primitive != Primitive::pow) {
      table.push_back({info.name, by_name});
    }
  }
  for (Decomposition& entry : table) {
    entry.operands = Operands::promoted;
  }

  table.push_back({"where", directly<Primitive::select>, Operands::selected});
  table.push_back({"masked_fill", decomposition<masked_fill>, Operands::selected});
  table.push_back({"fmin", decomposition<fmin>, Operands::selected});
  table.push_back({"fmax", decomposition<fmax>, Operands::selected});
  table.push_back({"number", decomposition<number>, Operands::as_given});
  table.push_back({"as_number", decomposition<convert>, Operands::as_given});
  table.push_back({"clone", decomposition<convert>, Operands::as_given});
  table.push_back({"to", decomposition<convert>, Operands::as_given});
  return table;
}

}  // namespace frit::passes
