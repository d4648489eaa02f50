#pragma once

#include <functional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ir/program/expr.h"
#include "ir/program/loops.h"

namespace frit::ir {

/// Pairs of an axis and what replaces it.
using AxisMap = std::vector<std::pair<SymInt, SymInt>>;

Replacer replacing(AxisMap axes);

/// Rebuilds expressions with variables replaced and nodes edited, simplifying as it goes.
class Rewriter {
 public:
  /// Sees each node with its operands and index already rewritten. It may change the node, or
  /// return an expression to stand for it.
  using Edit = std::function<Expr(ExprNode& node)>;

  Rewriter(ExprPool& pool, Replacer replace, Edit edit = {})
      : Rewriter(pool, pool, std::move(replace), std::move(edit)) {}
  Rewriter(const ExprPool& source, ExprPool& target, Replacer replace, Edit edit)
      : source_(&source), target_(&target), replace_(std::move(replace)), edit_(std::move(edit)) {}

  /// Null stays null.
  Expr operator()(Expr value);
  SymInt operator()(const SymInt& value);
  Shape operator()(Shape values);
  Block operator()(const Block& block);

 private:
  Expr rebuild(Expr value);

  const ExprPool* source_;
  ExprPool* target_;
  Replacer replace_;
  Edit edit_;
  std::unordered_map<int, Expr> done_;
};

}  // namespace frit::ir
