#include "ir/program/rewrite.h"

#include <algorithm>

namespace frit::ir {

Replacer replacing(AxisMap axes) {
  return [axes = std::move(axes)](const Atom& variable) -> std::optional<SymInt> {
    for (const auto& [axis, replacement] : axes) {
      if (variable.kind == axis.as_atom()->kind && variable.id == axis.as_atom()->id) {
        return replacement;
      }
    }
    return std::nullopt;
  };
}

Expr Rewriter::operator()(Expr value) {
  if (!value) {
    return value;
  }
  std::vector<std::pair<Expr, std::size_t>> path{{value, 0}};
  while (!path.empty()) {
    auto& [current, next] = path.back();
    if (done_.contains(current->id)) {
      path.pop_back();
    } else if (next < current->operands.size()) {
      const Expr operand = current->operands[next++];
      path.emplace_back(operand, 0);
    } else {
      const Expr rebuilt = rebuild(current);
      done_.emplace(current->id, rebuilt);
    }
  }
  return done_.at(value->id);
}

Expr Rewriter::rebuild(Expr value) {
  ExprNode node = *value;
  node.index = (*this)(node.index);
  for (Expr& operand : node.operands) {
    operand = done_.at(operand->id);
  }
  if (const Expr replacement = edit_ ? edit_(node) : Expr()) {
    return replacement;
  }
  const bool unchanged = source_ == target_ && node.slot == value->slot &&
                         node.index == value->index &&
                         std::ranges::equal(node.operands, value->operands, &Expr::is);
  return unchanged ? value : target_->make(std::move(node));
}

SymInt Rewriter::operator()(const SymInt& value) {
  if (value.is_constant()) {
    return value;
  }
  return substitute(value, [this](const Atom& variable) -> std::optional<SymInt> {
    if (variable.kind == Atom::Kind::indirect) {
      return ExprPool::as_index((*this)(source_->at(variable.id)), (*this)(variable.left));
    }
    return replace_ ? replace_(variable) : std::nullopt;
  });
}

Shape Rewriter::operator()(Shape values) {
  for (SymInt& value : values) {
    value = (*this)(value);
  }
  return values;
}

Block Rewriter::operator()(const Block& block) {
  Rewriter& rewrite = *this;
  Block result;
  for (const Statement& statement : block) {
    if (const auto* store = std::get_if<Store>(&statement)) {
      // An address whose condition never holds has folded to a constant.
      if (const Expr address = rewrite(store->address); address->kind == ExprNode::Kind::load) {
        result.emplace_back(
            Store{address, rewrite(store->value), store->combine, store->is_streamed});
      }
    } else if (const auto* evaluate = std::get_if<Evaluate>(&statement)) {
      result.emplace_back(Evaluate{rewrite(evaluate->value)});
    } else if (const auto* prefetch = std::get_if<Prefetch>(&statement)) {
      result.emplace_back(Prefetch{rewrite(prefetch->address)});
    } else if (const auto* step = std::get_if<Accumulate>(&statement)) {
      result.emplace_back(
          Accumulate{rewrite(step->accumulator), rewrite(step->value), rewrite(step->position)});
    } else if (const auto* reduce = std::get_if<Reduce>(&statement)) {
      result.emplace_back(Reduce{reduce->accumulators, rewrite(reduce->body)});
    } else if (const auto* loop = std::get_if<Loop>(&statement)) {
      result.emplace_back(Loop{rewrite(loop->axis), loop->lanes, loop->unroll, rewrite(loop->body),
                               loop->may_repeat});
    } else if (const auto* search = std::get_if<Search>(&statement)) {
      result.emplace_back(
          Search{rewrite(search->count), rewrite(search->axis), rewrite(search->condition)});
    } else if (const auto* assign = std::get_if<Assign>(&statement)) {
      result.emplace_back(Assign{rewrite(assign->variable), rewrite(assign->value)});
    } else if (const auto* recurrence = std::get_if<Recurrence>(&statement)) {
      Recurrence copy{recurrence->axis ? std::optional(rewrite(*recurrence->axis)) : std::nullopt,
                      rewrite(recurrence->condition)};
      for (const auto& [variable, value] : recurrence->variables) {
        copy.variables.push_back({rewrite(variable), rewrite(value)});
      }
      copy.body = rewrite(recurrence->body);
      result.emplace_back(std::move(copy));
    } else if (std::holds_alternative<Barrier>(statement)) {
      result.push_back(statement);
    } else {
      const auto& branch = std::get<Branch>(statement);
      result.emplace_back(
          Branch{rewrite(branch.condition), rewrite(branch.if_true), rewrite(branch.if_false)});
    }
  }
  return result;
}

}  // namespace frit::ir
