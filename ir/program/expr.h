#pragma once

#include <frit/dtype.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <unordered_set>
#include <vector>

#include "ir/ops/primitive.h"
#include "ir/program/program.h"
#include "ir/sizes/sym_int.h"

namespace frit::ir {

class ExprPool;
struct ExprNode;

/// One element's value, as a function of loop indices. Expressions are interned in a pool, so equal
/// ones are the same node.
class Expr {
 public:
  Expr() = default;
  explicit Expr(const ExprNode* node) : node_(node) {}

  const ExprNode* operator->() const { return node_; }
  const ExprNode& operator*() const { return *node_; }
  explicit operator bool() const { return node_ != nullptr; }
  [[nodiscard]] bool is(Expr other) const { return node_ == other.node_; }

 private:
  const ExprNode* node_ = nullptr;
};

struct ExprNode {
  enum class Kind : std::uint8_t {
    constant,     ///< `bits`: an integer's value, or a float's representation.
    index,        ///< `index`, as an i64.
    nonnegative,  ///< Whether `index` >= 0.
    load,         ///< Element `index` of buffer `slot` if operand 0 holds; otherwise 0.
    apply,        ///< `primitive` on the operands.
    rarely,       ///< As select, but operand 1 is evaluated only when some lane needs it.
    check,        ///< Operand 0 if operand 1 holds; otherwise 0, and check `slot` fails.
    accumulator,  ///< The value of accumulator `slot`, or of a recurrence's variable.
  };
  Kind kind = Kind::constant;
  DType dtype = DType::f32;
  Primitive primitive = Primitive::add;
  std::uint32_t slot = 0;
  /// For a load of memory that a recurrence overwrites, it numbers the state of that memory from 1.
  /// Such a load is never hoisted.
  std::int64_t bits = 0;
  SymInt index;
  /// Those named above, then the expressions behind the indirect variables in `index`.
  std::vector<Expr> operands;

  /// Its number in the pool, which is higher than its operands'.
  int id = 0;
  ExprPool* pool = nullptr;
};

/// Owns expressions, and simplifies them as they are made, in ways that change no bit.
class ExprPool {
 public:
  ExprPool() = default;
  ExprPool(const ExprPool&) = delete;
  ExprPool& operator=(const ExprPool&) = delete;

  /// A constant of an integer dtype or of bool. The value wraps.
  Expr integer(DType dtype, std::int64_t value);
  /// A constant of f32 or f64. The value is rounded.
  Expr real(DType dtype, double value);
  Expr truth(bool value) { return integer(DType::boolean, value ? 1 : 0); }

  Expr index(const SymInt& value);
  Expr nonnegative(const SymInt& value);
  Expr load(DType dtype, BufferId buffer, const SymInt& offset, Expr condition);
  Expr accumulator(DType dtype, std::uint32_t id);

  /// The general form. The pool fills in `id`, `pool` and the operands behind indirect variables.
  Expr make(ExprNode node);

  /// An i64 expression known to lie in [0, extent), as an index.
  static SymInt as_index(Expr value, const SymInt& extent);

  [[nodiscard]] Expr at(int id) const { return Expr(&nodes_.at(id)); }
  [[nodiscard]] std::size_t size() const { return nodes_.size(); }

 private:
  struct Hash {
    std::size_t operator()(const ExprNode* node) const;
  };
  struct Equal {
    bool operator()(const ExprNode* left, const ExprNode* right) const;
  };

  std::deque<ExprNode> nodes_;
  std::unordered_set<const ExprNode*, Hash, Equal> interned_;
};

/// Any primitive but the casts.
Expr apply(Primitive primitive, std::vector<Expr> operands);
Expr cast(Expr value, DType dtype);
Expr bitcast(Expr value, DType dtype);
Expr select(Expr condition, Expr if_true, Expr if_false);
Expr rarely(Expr condition, Expr slow, Expr fast);
Expr check(Expr value, Expr valid, std::uint32_t number);

/// The value of a constant of f32 or f64.
double real_value(Expr constant);
inline bool is_true(Expr value) {
  return value->kind == ExprNode::Kind::constant && value->bits != 0;
}

/// Everything that the roots need, each once, operands first.
std::vector<Expr> reachable(std::span<const Expr> roots);

}  // namespace frit::ir
