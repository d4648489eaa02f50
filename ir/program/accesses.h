#pragma once

#include <algorithm>

#include "ir/program/loops.h"

// What a CPU's schedules, emitter and runtime share about loads and stores.
namespace frit::ir {

/// Accesses up to this many elements apart are done as whole vectors and shuffles.
inline constexpr std::int64_t widest_shuffled_stride = 4;

/// The block's loads, and then the addresses of its stores.
inline std::vector<Expr> accesses_in(const Block& block) {
  std::vector<Expr> accesses = expressions_in(block);
  std::erase_if(accesses, [](Expr value) { return value->kind != ExprNode::Kind::load; });
  std::ranges::copy(stores_in(block), std::back_inserter(accesses));
  return accesses;
}

/// Whether the block adds to an accumulator that was started outside it.
inline bool feeds_total(const Block& block) {
  return std::ranges::any_of(block, [](const Statement& statement) {
    const auto* loop = std::get_if<Loop>(&statement);
    return loop ? feeds_total(loop->body) : std::holds_alternative<Accumulate>(statement);
  });
}

inline void append(Block& block, Block more) {
  std::ranges::move(more, std::back_inserter(block));
}

}  // namespace frit::ir
