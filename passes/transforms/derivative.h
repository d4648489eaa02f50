#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "passes/transforms/autodiff.h"

// The table of derivatives. Most ops have no row, and are differentiated through their
// decompositions. A row is for a primitive, or for an op whose decomposition has a derivative that
// is slow, or that is wrong at a kink or an extreme.
//
// A rule emits users' ops, which must be differentiable themselves. It may leave what it gives in
// another dtype, or with sizes that broadcast, and may leave out trailing tangents.
namespace frit::passes {

struct Derivative {
  using Condition = bool (*)(const ir::Call<ir::TensorType>& call);

  std::string op;
  /// Each of these emits the call itself too. Some operand has a tangent, or is active.
  std::function<Pushed(const ir::Call<Value>& call, const Tangents& tangents)> forward;
  /// If it gives no pullback, the results are constants.
  std::function<Taped(const ir::Call<Value>& call, const Flags& active)> reverse;
  Condition applies = nullptr;

  /// Restricts the row to some of the op's calls.
  [[nodiscard]] Derivative when(Condition condition) && {
    applies = condition;
    return std::move(*this);
  }
};

/// The first row that applies, or null.
const Derivative* find_derivative(const ir::Call<ir::TensorType>& call);

/// The call at which a rule takes the derivative.
struct Point {
  ir::Call<Value> call;
  ValueList results;
  /// Which operands are differentiated.
  Flags active;

  [[nodiscard]] const Value& operand(std::size_t index = 0) const {
    return call.operands.at(index);
  }
  [[nodiscard]] const Value& result(std::size_t index = 0) const { return results.at(index); }
};

/// Maps the operands' tangents to the results', or the results' cotangents to the operands'. At
/// least one of those that it is given is present.
using LinearRule = std::function<Tangents(const Point& at, const Tangents& given)>;

// The ways to make a row. Given a rule for one mode, they find the other by differentiating that
// rule in reverse, which transposes it. So a jvp rule must not apply its own op to a tangent unless
// the row also has a vjp rule. Rules see halves as f32.

Derivative by_jvp(std::string_view op, const LinearRule& jvp);
Derivative by_vjp(std::string_view op, const LinearRule& vjp);
Derivative by_both(std::string_view op, const LinearRule& jvp, const LinearRule& vjp);
/// For an op that is linear in all of its inexact operands together. Halves stay as they are.
Derivative linear(std::string_view op, const LinearRule& transpose);
/// For an op whose derivative is zero.
Derivative constant(std::string_view op);
/// Differentiates another way to compute the op's results.
using Formula = ValueList (*)(const ir::Call<Value>& call);
Derivative by_formula(std::string_view op, Formula formula);

/// What a pointwise op's rule sees. The values have been promoted, but not broadcast.
struct Slope {
  /// The tangent, which the rule multiplies by the partial derivative.
  Value t;
  /// The first operand, and the last.
  Value x;
  Value y;
  Value result;
  /// The call as it was given.
  const ir::Call<Value>& call;
};
/// There is one for each operand, or null for a derivative of zero. The op must be holomorphic if
/// it takes complex values.
using Partial = Value (*)(const Slope& at);
Derivative pointwise(std::string_view op, const std::vector<Partial>& partials);

// Helpers for rules.

Value conj(const Value& x);
/// The real part of `conj(x) * t`, which for reals is just their product.
Value real_product(const Value& x, const Value& t);
Tangent plus(const Tangent& left, const Tangent& right);
/// The jvp rule of an op that is linear in each of its two operands.
Tangents bilinear_jvp(const Point& at, const Tangents& tangents);

// One family a file. Each is also listed in derivative.cpp.
std::vector<Derivative> pointwise_derivatives();
std::vector<Derivative> movement_derivatives();
std::vector<Derivative> reduction_derivatives();
std::vector<Derivative> layer_derivatives();
std::vector<Derivative> higher_order_derivatives();

}  // namespace frit::passes
