#include "ir/program/loops.h"

#include <algorithm>

namespace frit::ir {
namespace {

template <class BlockPointer, class AnyStatement>
std::vector<BlockPointer> inner_blocks(AnyStatement& statement) {
  if (auto* loop = std::get_if<Loop>(&statement)) {
    return {&loop->body};
  }
  if (auto* reduce = std::get_if<Reduce>(&statement)) {
    return {&reduce->body};
  }
  if (auto* recurrence = std::get_if<Recurrence>(&statement)) {
    return {&recurrence->body};
  }
  if (auto* branch = std::get_if<Branch>(&statement)) {
    return {&branch->if_true, &branch->if_false};
  }
  return {};
}

}  // namespace

std::vector<const Block*> blocks_of(const Statement& statement) {
  return inner_blocks<const Block*>(statement);
}

std::vector<Block*> blocks_of(Statement& statement) {
  return inner_blocks<Block*>(statement);
}

std::vector<Expr> values_of(const Statement& statement) {
  if (const auto* store = std::get_if<Store>(&statement)) {
    std::vector<Expr> values = store->address->operands;
    values.push_back(store->value);
    return values;
  }
  if (const auto* evaluate = std::get_if<Evaluate>(&statement)) {
    return {evaluate->value};
  }
  if (const auto* step = std::get_if<Accumulate>(&statement)) {
    return step->position ? std::vector{step->value, step->position} : std::vector{step->value};
  }
  if (const auto* branch = std::get_if<Branch>(&statement)) {
    return {branch->condition};
  }
  if (const auto* search = std::get_if<Search>(&statement)) {
    return {search->condition};
  }
  if (const auto* assign = std::get_if<Assign>(&statement)) {
    return {assign->value};
  }
  if (const auto* recurrence = std::get_if<Recurrence>(&statement)) {
    std::vector<Expr> values;
    std::ranges::transform(recurrence->variables, std::back_inserter(values), &Assign::value);
    return values;
  }
  return {};
}

void for_each_statement(const Block& block, const std::function<void(const Statement&)>& visit) {
  for (const Statement& statement : block) {
    visit(statement);
    for (const Block* inner : blocks_of(statement)) {
      for_each_statement(*inner, visit);
    }
  }
}

std::vector<Expr> expressions_in(const Block& block) {
  std::vector<Expr> roots;
  for_each_statement(block, [&](const Statement& statement) {
    const std::vector<Expr> values = values_of(statement);
    roots.insert(roots.end(), values.begin(), values.end());
  });
  return reachable(roots);
}

std::vector<Expr> stores_in(const Block& block) {
  std::vector<Expr> addresses;
  for_each_statement(block, [&](const Statement& statement) {
    if (const auto* store = std::get_if<Store>(&statement)) {
      addresses.push_back(store->address);
    }
  });
  return addresses;
}

}  // namespace frit::ir
