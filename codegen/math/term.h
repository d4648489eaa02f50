#pragma once

#include <variant>

#include "ir/base/dtypes.h"
#include "ir/program/expr.h"

namespace frit::codegen {

/// A scalar expression with operators, so that a formula reads as one. Each operator is one
/// primitive, and nothing is promoted.
class Term {
 public:
  explicit Term(ir::Expr expr) : expr_(expr) {}

  [[nodiscard]] ir::Expr expr() const { return expr_; }
  [[nodiscard]] DType dtype() const { return expr_->dtype; }

  /// A constant of this term's dtype.
  [[nodiscard]] Term constant(double value) const {
    return Term(ir::is_floating(dtype())
                    ? expr_->pool->real(dtype(), value)
                    : expr_->pool->integer(dtype(), static_cast<std::int64_t>(value)));
  }

 private:
  ir::Expr expr_;
};

/// A term, or a number that takes the dtype of the term beside it.
class Operand {
 public:
  Operand(Term term) : value_(term) {}        // NOLINT(google-explicit-constructor)
  Operand(double number) : value_(number) {}  // NOLINT(google-explicit-constructor)

  [[nodiscard]] ir::Expr beside(const Operand& other) const {
    const Term* term = std::get_if<Term>(&value_);
    return term != nullptr ? term->expr()
                           : std::get<Term>(other.value_).constant(std::get<double>(value_)).expr();
  }

 private:
  std::variant<Term, double> value_;
};

inline Term apply(ir::Primitive primitive, Term x) {
  return Term(ir::apply(primitive, {x.expr()}));
}
inline Term apply(ir::Primitive primitive, Operand a, Operand b) {
  return Term(ir::apply(primitive, {a.beside(b), b.beside(a)}));
}

// clang-format off
inline Term operator+(Operand a, Operand b) { return apply(ir::Primitive::add, a, b); }
inline Term operator-(Operand a, Operand b) { return apply(ir::Primitive::sub, a, b); }
inline Term operator*(Operand a, Operand b) { return apply(ir::Primitive::mul, a, b); }
inline Term operator/(Operand a, Operand b) { return apply(ir::Primitive::div, a, b); }
inline Term operator<(Operand a, Operand b) { return apply(ir::Primitive::lt, a, b); }
inline Term operator==(Operand a, Operand b) { return apply(ir::Primitive::eq, a, b); }
inline Term operator!=(Operand a, Operand b) { return apply(ir::Primitive::ne, a, b); }
inline Term operator&(Operand a, Operand b) { return apply(ir::Primitive::bit_and, a, b); }
inline Term operator|(Operand a, Operand b) { return apply(ir::Primitive::bit_or, a, b); }
inline Term operator^(Operand a, Operand b) { return apply(ir::Primitive::bit_xor, a, b); }
inline Term operator<<(Operand a, Operand b) { return apply(ir::Primitive::shift_left, a, b); }
inline Term operator>>(Operand a, Operand b) { return apply(ir::Primitive::shift_right, a, b); }
inline Term copysign(Term a, Term b) { return apply(ir::Primitive::copysign, a, b); }
inline Term operator-(Term x) { return apply(ir::Primitive::neg, x); }
inline Term abs(Term x) { return apply(ir::Primitive::abs, x); }
inline Term sqrt(Term x) { return apply(ir::Primitive::sqrt, x); }
inline Term trunc(Term x) { return apply(ir::Primitive::trunc, x); }
// clang-format on

inline Term fma(Term a, Operand b, Operand c) {
  return Term(ir::apply(ir::Primitive::fma, {a.expr(), b.beside(a), c.beside(a)}));
}

inline Term select(Term condition, Operand if_true, Operand if_false) {
  return Term(ir::select(condition.expr(), if_true.beside(if_false), if_false.beside(if_true)));
}

/// These let NaN through, yet take one instruction for each bound.
inline Term at_most(Term x, double high) {
  return select(high < x, high, x);
}
inline Term clamp(Term x, double low, double high) {
  return at_most(select(x < low, low, x), high);
}

inline Term cast(Term x, DType dtype) {
  return Term(ir::cast(x.expr(), dtype));
}

/// Between a float and the signed integer of its width.
inline Term bits_of(Term x) {
  return Term(ir::bitcast(x.expr(), x.dtype() == DType::f32 ? DType::i32 : DType::i64));
}
inline Term from_bits(Term bits) {
  return Term(ir::bitcast(bits.expr(), bits.dtype() == DType::i32 ? DType::f32 : DType::f64));
}

}  // namespace frit::codegen
