#include "passes/serial/forward_stores.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "ir/program/rewrite.h"

namespace frit::passes::serial {
namespace {

using ir::Expr;
using ir::SymInt;

/// Whether the access always happens, at an index that does not come from data.
bool is_plain(Expr access) {
  return access->operands.size() == 1 && ir::is_true(access->operands.front());
}

bool stores_to(const ir::Statement& statement, ir::BufferId buffer) {
  if (const auto* store = std::get_if<ir::Store>(&statement)) {
    return store->address->slot == buffer;
  }
  return std::ranges::any_of(ir::blocks_of(statement), [&](const ir::Block* block) {
    return std::ranges::any_of(*block, [&](const auto& each) { return stores_to(each, buffer); });
  });
}

/// What the body is certain to leave in an element, or else null.
Expr value_left_in(const ir::Block& body, ir::BufferId buffer, const SymInt& index) {
  for (const ir::Statement& statement : std::views::reverse(body)) {
    if (!stores_to(statement, buffer)) {
      continue;
    }
    const auto* store = std::get_if<ir::Store>(&statement);
    if (store == nullptr || !(store->address->index - index).is_constant()) {
      return {};
    }
    if (store->address->index == index) {
      return is_plain(store->address) ? store->value : Expr();
    }
  }
  return {};
}

}  // namespace

void forward_stores(ir::Recurrence& recurrence, KernelWriter& kernel) {
  if (!recurrence.axis) {
    return;
  }
  ir::ExprPool& pool = kernel.context().pool;
  const SymInt axis = *recurrence.axis;
  const ir::Block& body = recurrence.body;
  std::unordered_map<int, Expr> variables;
  ir::Block assigns;
  for (auto statement = body.begin(); statement != body.end(); ++statement) {
    const auto* evaluate = std::get_if<ir::Evaluate>(&*statement);
    const Expr load = evaluate != nullptr ? evaluate->value : Expr();
    if (!load || load->kind != ir::ExprNode::Kind::load || load->bits == 0 || !is_plain(load) ||
        variables.contains(load->id)) {
      continue;
    }
    const auto index_at = [&](const SymInt& step) {
      return ir::substitute(load->index, ir::replacing({{axis, step}}));
    };
    const auto writes = [&](const ir::Statement& each) { return stores_to(each, load->slot); };
    const Expr stored = value_left_in(body, load->slot, index_at(axis + 1));
    if (!stored || std::any_of(body.begin(), statement, writes)) {
      continue;
    }
    // With a state of its own, the first load cannot be taken for one in the body.
    const Expr first = pool.make({.kind = ir::ExprNode::Kind::load,
                                  .dtype = load->dtype,
                                  .slot = load->slot,
                                  .bits = kernel.new_state(),
                                  .index = index_at(0),
                                  .operands = {pool.nonnegative(ir::extent_of(axis) - 1)}});
    const Expr variable = kernel.new_variable(load->dtype, {});
    recurrence.variables.push_back({variable, first});
    assigns.emplace_back(ir::Assign{variable, stored});
    variables.emplace(load->id, variable);
  }
  if (!variables.empty()) {
    std::ranges::copy(assigns, std::back_inserter(recurrence.body));
    recurrence.body = ir::Rewriter(pool, {}, [&](const ir::ExprNode& node) {
      return variables.contains(node.id) ? variables.at(node.id) : Expr();
    })(recurrence.body);
  }
}

}  // namespace frit::passes::serial
