#include "codegen/math/vector_math.h"

#include <array>

#include "codegen/math/functions.h"

namespace frit::codegen {
namespace {

using ir::Primitive;

struct Expansion {
  Primitive primitive;
  Term (*expand)(Term);
};

constexpr std::array<Expansion, 21> unary_expansions = {{
    {Primitive::exp, math::exp},     {Primitive::exp2, math::exp2},
    {Primitive::expm1, math::expm1}, {Primitive::log, math::log},
    {Primitive::log2, math::log2},   {Primitive::log10, math::log10},
    {Primitive::log1p, math::log1p}, {Primitive::sin, math::sin},
    {Primitive::cos, math::cos},     {Primitive::tan, math::tan},
    {Primitive::asin, math::asin},   {Primitive::acos, math::acos},
    {Primitive::atan, math::atan},   {Primitive::sinh, math::sinh},
    {Primitive::cosh, math::cosh},   {Primitive::tanh, math::tanh},
    {Primitive::asinh, math::asinh}, {Primitive::acosh, math::acosh},
    {Primitive::atanh, math::atanh}, {Primitive::erf, math::erf},
    {Primitive::erfc, math::erfc},
}};

/// An f32 that its own formula leaves to the C library first tries that of f64, which goes further.
Term with_wide_slow_arm(const Expansion& expansion, Term x) {
  const ir::Expr value = expansion.expand(x).expr();
  if (value->kind != ir::ExprNode::Kind::rarely || x.dtype() != DType::f32) {
    return Term(value);
  }
  const Term wide = cast(expansion.expand(cast(x, DType::f64)), DType::f32);
  return Term(ir::rarely(value->operands[0], wide.expr(), value->operands[2]));
}

}  // namespace

// Rounding can only raise the quotient, by at most one. The remainder for either quotient is a
// float, so one fused multiply-add finds it exactly.
ir::Expr expand_fmod(ir::Expr dividend, ir::Expr divisor) {
  const Term x(dividend);
  const Term y(divisor);
  const Term quotient = trunc(abs(x) / abs(y));
  const Term rest = fma(-quotient, abs(y), abs(x));
  const Term result = copysign(select(rest < 0, rest + abs(y), rest), x);

  const bool is_f32 = x.dtype() == DType::f32;
  const Term is_exact = (quotient < (is_f32 ? 0x1p24 : 0x1p53)) & (abs(y) < math::infinity);
  const ir::Expr slow =
      is_f32 ? ir::cast(expand_fmod(ir::cast(dividend, DType::f64), ir::cast(divisor, DType::f64)),
                        DType::f32)
             : ir::apply(Primitive::rem, {dividend, divisor});
  return ir::rarely(apply(Primitive::bit_not, is_exact).expr(), slow, result.expr());
}

std::optional<ir::Expr> expand_math(Primitive primitive, std::span<const ir::Expr> operands,
                                    Goal goal) {
  if (!ir::is_transcendental(primitive)) {
    return std::nullopt;
  }
  const Term first(operands[0]);
  if (const auto prompt =
          goal == Goal::latency ? math::prompt_circular(primitive, first) : std::nullopt) {
    return prompt->expr();
  }
  if (primitive == Primitive::pow && operands[1]->kind == ir::ExprNode::Kind::constant) {
    if (const auto power = math::whole_power(first, ir::real_value(operands[1]))) {
      return power->expr();
    }
  }
  if (primitive == Primitive::pow) {
    return math::pow(first, Term(operands[1])).expr();
  }
  if (primitive == Primitive::atan2) {
    return math::atan2(first, Term(operands[1])).expr();
  }
  if (primitive == Primitive::hypot) {
    return math::hypot(first, Term(operands[1])).expr();
  }
  for (const Expansion& expansion : unary_expansions) {
    if (expansion.primitive == primitive) {
      return (goal == Goal::vectors ? with_wide_slow_arm(expansion, first)
                                    : expansion.expand(first))
          .expr();
    }
  }
  return std::nullopt;
}

}  // namespace frit::codegen
