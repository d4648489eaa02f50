// The derivatives of pointwise ops. Where a function has none, the value is PyTorch's.

#include <limits>
#include <numbers>

#include "ir/base/dtypes.h"
#include "passes/transforms/derivative.h"

namespace frit::passes {
namespace {

using std::numbers::inv_sqrtpi, std::numbers::ln10, std::numbers::ln2, std::numbers::sqrt2;
using At = const Slope&;

Value unchanged(At at) {
  return at.t;
}

Value negated(At at) {
  return -at.t;
}

Value sigmoid(const Value& x) {
  return call("sigmoid", x);
}

bool takes_complex(const ir::Call<ir::TensorType>& call) {
  return ir::is_complex(call.operands.front().dtype);
}

bool takes_real(const ir::Call<ir::TensorType>& call) {
  return !takes_complex(call);
}

bool rounds_quotient(const ir::Call<ir::TensorType>& call) {
  return call.get<std::optional<std::string>>(2).has_value();
}

/// For the operand of a maximum that `loses` says is the smaller. A tie is shared.
Value share(At at, const Value& loses) {
  return where(loses, 0, where(at.x == at.y, at.t * 0.5, at.t));
}

Value of_base(At at) {
  const auto known = at.call.operands.back().known_number();
  if (known == 0) {
    return zeros(at.t.builder(), at.t.type());
  }
  if (known) {
    return at.t * (call("pow", at.x, *known - 1) * *known);
  }
  return where(at.y == 0, 0, at.t * (call("pow", at.x, at.y - 1) * at.y));
}

Value of_exponent(At at) {
  Value is_flat = (at.x == 0) & (call("real", at.y) >= 0);
  if (ir::is_complex(at.y.dtype())) {
    is_flat = is_flat & (call("imag", at.y) == 0);
  }
  return at.t * where(is_flat, 0, at.result * log(at.x));
}

Value over_squared_radius(At at, const Value& numerator) {
  const Value square = at.x * at.x + at.y * at.y;
  return at.t * numerator * where(square == 0, 0, 1 / square);
}

Value of_acosh(At at) {
  // The two roots keep the branch cut where the function's is.
  return ir::is_complex(at.x.dtype()) ? at.t * rsqrt(at.x + 1) * rsqrt(at.x - 1)
                                      : at.t * rsqrt(at.x * at.x - 1);
}

std::vector<Derivative> of_scalar_primitives() {
  return {
      pointwise("prim.neg", {negated}),
      pointwise("prim.add", {unchanged, unchanged}),
      pointwise("prim.sub", {unchanged, negated}),
      pointwise("prim.mul", {[](At at) { return at.t * at.y; }, [](At at) { return at.t * at.x; }}),
      pointwise("prim.div", {[](At at) { return at.t / at.y; },
                             [](At at) { return -at.t * (at.result / at.y); }}),
      pointwise("prim.rem", {unchanged, [](At at) { return -at.t * call("trunc", at.x / at.y); }}),
      pointwise("prim.fma", {[](At at) { return at.t * at.call.operands[1]; },
                             [](At at) { return at.t * at.x; }, unchanged}),
      pointwise("prim.min", {[](At at) { return share(at, at.x > at.y); },
                             [](At at) { return share(at, at.x < at.y); }}),
      pointwise("prim.max", {[](At at) { return share(at, at.x < at.y); },
                             [](At at) { return share(at, at.x > at.y); }}),
      pointwise("prim.copysign",
                {[](At at) { return at.t * where(at.x == 0, 0, at.result / at.x); }, nullptr}),
      by_jvp("prim.abs",
             [](const Point& at, const Tangents& t) -> Tangents {
               return {real_product(call("sgn", at.operand()), t[0].value())};
             })
          .when(takes_complex),
      pointwise("prim.abs", {[](At at) { return at.t * call("sign", at.x); }}),
      constant("prim.floor"),
      constant("prim.ceil"),
      constant("prim.trunc"),
      constant("prim.round"),

      pointwise("prim.sqrt", {[](At at) { return at.t / (2 * at.result); }}),
      pointwise("prim.pow", {of_base, of_exponent}),
      pointwise("prim.hypot", {[](At at) { return at.t * (at.x / at.result); },
                               [](At at) { return at.t * (at.y / at.result); }}),
      pointwise("prim.exp", {[](At at) { return at.t * at.result; }}),
      pointwise("prim.exp2", {[](At at) { return at.t * at.result * ln2; }}),
      pointwise("prim.expm1", {[](At at) { return at.t * (at.result + 1); }}),
      pointwise("prim.log", {[](At at) { return at.t / at.x; }}),
      pointwise("prim.log2", {[](At at) { return at.t / (at.x * ln2); }}),
      pointwise("prim.log10", {[](At at) { return at.t / (at.x * ln10); }}),
      pointwise("prim.log1p", {[](At at) { return at.t / (at.x + 1); }}),
      pointwise("prim.sin", {[](At at) { return at.t * call("cos", at.x); }}),
      pointwise("prim.cos", {[](At at) { return at.t * -call("sin", at.x); }}),
      pointwise("prim.tan", {[](At at) { return at.t * (1 + at.result * at.result); }}),
      pointwise("prim.asin", {[](At at) { return at.t * rsqrt(1 - at.x * at.x); }}),
      pointwise("prim.acos", {[](At at) { return at.t * -rsqrt(1 - at.x * at.x); }}),
      pointwise("prim.atan", {[](At at) { return at.t / (1 + at.x * at.x); }}),
      pointwise("prim.atan2", {[](At at) { return over_squared_radius(at, at.y); },
                               [](At at) { return over_squared_radius(at, -at.x); }}),
      pointwise("prim.sinh", {[](At at) { return at.t * call("cosh", at.x); }}),
      pointwise("prim.cosh", {[](At at) { return at.t * call("sinh", at.x); }}),
      pointwise("prim.tanh", {[](At at) { return at.t * (1 - at.result * at.result); }}),
      pointwise("prim.asinh", {[](At at) { return at.t * rsqrt(at.x * at.x + 1); }}),
      pointwise("prim.acosh", {of_acosh}),
      pointwise("prim.atanh", {[](At at) { return at.t / (1 - at.x * at.x); }}),
      pointwise("prim.erf", {[](At at) { return at.t * exp(-at.x * at.x) * (2 * inv_sqrtpi); }}),
      pointwise("prim.erfc", {[](At at) { return at.t * exp(-at.x * at.x) * (-2 * inv_sqrtpi); }}),
  };
}

// Activations.

Value of_hardtanh(At at) {
  return call("hardtanh_backward", at.t, at.x, at.call.get<double>(1), at.call.get<double>(2));
}

Value of_elu(At at) {
  const double scale = at.call.get<double>(2);
  const double input_scale = at.call.get<double>(3);
  const Value is_above = at.x > 0;
  const Value growth = exp(where(is_above, 0, at.x) * input_scale);
  return at.t * where(is_above, scale, growth * (at.call.get<double>(1) * scale * input_scale));
}

Value of_softplus(At at) {
  const Value scaled = at.x * at.call.get<double>(1);
  return where(scaled > at.call.get<double>(2), at.t, at.t * sigmoid(scaled));
}

Value of_silu(At at) {
  const Value gate = sigmoid(at.x);
  return at.t * gate * (1 + at.x * (1 - gate));
}

Value of_gelu(At at) {
  const Value& x = at.x;
  if (at.call.get<std::string>(1) == "none") {
    const Value below = 0.5 * (1 + call("erf", x * (1 / sqrt2)));
    return at.t * (below + x * exp(x * x * -0.5) * (inv_sqrtpi / sqrt2));
  }
  constexpr double linear = 2 * sqrt2 * inv_sqrtpi;
  constexpr double cubic = linear * 0.044715;
  const Value gate = sigmoid(x * (x * x * cubic + linear));
  return at.t * (gate + x * gate * (1 - gate) * (x * x * (3 * cubic) + linear));
}

/// At a bound that is a plain number, the slope is 0. A bound that is a tensor shares the tie.
Tangents clamp_jvp(const Point& at, const Tangents& tangents) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const Value& x = at.operand();
  const auto given_low = at.call.get<std::optional<Value>>(1);
  const auto given_high = at.call.get<std::optional<Value>>(2);
  const auto is_plain = [&](std::size_t index) {
    return at.operand(index).type().is_number && !at.active[index];
  };
  if (is_plain(1) && is_plain(tangents.size() - 1)) {
    const Value t = given_low ? where(x > *given_low, *tangents[0], 0) : *tangents[0];
    return {given_high ? where(x < *given_high, t, 0) : t};
  }
  const Value low = given_low ? *given_low : x.builder().number(-infinity);
  const Value high = given_high ? *given_high : x.builder().number(infinity);
  const auto part = [&](const Tangent& t, const Value& wins, const Value& ties) {
    return t ? Tangent(where(ties & (low < high), *t * 0.5, where(wins, *t, 0))) : t;
  };
  const Tangent of_low =
      part(given_low ? tangents[1] : Tangent(), (x < low) & (low <= high), x == low);
  const Tangent of_high =
      part(given_high ? tangents.back() : Tangent(), (x > high) | (high < low), x == high);
  const Tangent of_input = part(tangents[0], ~((x < low) | (x > high)), (x == low) | (x == high));
  return {plus(of_input, plus(of_low, of_high))};
}

/// Only the part of the tangent that turns the number changes its direction.
Tangents direction_jvp(const Point& at, const Tangents& tangents) {
  const Value& t = tangents[0].value();
  const Value is_zero = at.operand() == 0;
  const Value turning = t - at.result() * real_product(at.result(), t);
  return {where(is_zero, 0, turning / where(is_zero, 1, abs(at.operand())))};
}

std::vector<Derivative> of_ops() {
  return {
      constant("detach"),
      constant("floor_divide"),
      constant("div").when(rounds_quotient),
      // As in PyTorch, a draw is not differentiated with respect to its distribution.
      constant("normal"),
      pointwise("pow", {of_base, of_exponent}),
      pointwise("rsqrt", {[](At at) { return at.t * -0.5 * (at.result * at.result * at.result); }}),
      by_jvp("sgn", direction_jvp).when(takes_complex),
      constant("angle").when(takes_real),
      by_jvp("clamp", clamp_jvp),
      pointwise("relu", {[](At at) { return where(at.result <= 0, 0, at.t); }}),
      pointwise("hardtanh", {of_hardtanh}),
      pointwise("hardswish_backward",
                {[](At at) { return call("hardswish_backward", at.t, at.y); },
                 [](At at) { return where((at.y > -3) & (at.y < 3), at.t * at.x / 3, 0); }}),
      pointwise("elu", {of_elu}),
      pointwise("softplus", {of_softplus}),
      pointwise("sigmoid", {[](At at) { return at.t * (1 - at.result) * at.result; }}),
      pointwise("silu", {of_silu}),
      pointwise("gelu", {of_gelu}),
  };
}

// Special functions.

/// The derivatives of i1 and i1e divide by x, and tend to a half at 0.
Value away_from_zero(At at, Value (*slope)(const Value& x, const Value& result)) {
  const Value is_tiny =
      abs(at.x) <= (at.x.dtype() == DType::f64 ? std::numeric_limits<double>::epsilon()
                                               : std::numeric_limits<float>::epsilon());
  return at.t * where(is_tiny, 0.5, slope(where(is_tiny, 1, at.x), at.result));
}

Value i1_slope(const Value& x, const Value& result) {
  return call("i0", x) - result / x;
}

Value i1e_slope(const Value& x, const Value& result) {
  return call("i0e", x) - result * (call("sign", x) + 1 / x);
}

Value of_polygamma(At at) {
  return at.t * call("polygamma", at.call.get<std::int64_t>(0) + 1, at.x);
}

Value gamma_density(At at) {
  return exp((at.x - 1) * log(at.y) - at.y - call("lgamma", at.x));
}

/// PyTorch lacks these too.
Value of_first_parameter(At at) {
  fail(Error::Kind::unsupported, "{} has no derivative with respect to its first operand",
       at.call.op->name);
}

Tangents frexp_jvp(const Point& at, const Tangents& tangents) {
  return {call("ldexp", tangents[0].value(), -at.result(1))};
}

std::vector<Derivative> of_special_functions() {
  return {
      pointwise("lgamma", {[](At at) { return at.t * call("digamma", at.x); }}),
      pointwise("digamma", {[](At at) { return at.t * call("polygamma", 1, at.x); }}),
      pointwise("polygamma", {of_polygamma}),
      pointwise("erfcx", {[](At at) { return at.t * (2 * at.x * at.result - 2 * inv_sqrtpi); }}),
      pointwise("erfinv",
                {[](At at) { return at.t * exp(at.result * at.result) * (0.5 / inv_sqrtpi); }}),
      pointwise("ndtri", {[](At at) {
                  return at.t * exp(at.result * at.result / 2) * (sqrt2 / inv_sqrtpi);
                }}),
      pointwise("i0", {[](At at) { return at.t * call("i1", at.x); }}),
      pointwise("i0e", {[](At at) {
                  return at.t * (call("i1e", at.x) - call("sign", at.x) * at.result);
                }}),
      pointwise("i1", {[](At at) { return away_from_zero(at, i1_slope); }}),
      pointwise("i1e", {[](At at) { return away_from_zero(at, i1e_slope); }}),
      pointwise("igamma", {of_first_parameter, [](At at) { return at.t * gamma_density(at); }}),
      pointwise("igammac", {of_first_parameter, [](At at) { return -at.t * gamma_density(at); }}),
      pointwise("zeta", {of_first_parameter,
                         [](At at) { return -at.t * at.x * call("zeta", at.x + 1, at.y); }}),
      by_jvp("frexp", frexp_jvp),
      pointwise("nextafter", {[](At at) { return where(at.x != at.y, at.t, 0); }, nullptr}),
  };
}

}  // namespace

std::vector<Derivative> pointwise_derivatives() {
  return joined(joined(of_scalar_primitives(), of_ops()), of_special_functions());
}

}  // namespace frit::passes
