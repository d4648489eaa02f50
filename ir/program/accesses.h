#pragma once

#include <algorithm>
#include <ranges>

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

/// A body with this many accesses that move their lanes one by one is slow to compile.
inline constexpr std::int64_t many_lane_by_lane_accesses = 4;

/// How many accesses would be done a lane at a time, if vectors ran along the axis.
inline std::int64_t lane_by_lane_accesses(const Block& block, const SymInt& axis) {
  return std::ranges::count_if(accesses_in(block), [&](Expr access) {
    const auto moves = [&](Expr value) { return depends_on(value->index, axis); };
    const auto stride = stride_of(access->index, axis);
    return std::ranges::any_of(reachable(std::span(access->operands).subspan(1)), moves) ||
           (stride && stride->is_constant() &&
            std::abs(stride->constant()) > widest_shuffled_stride);
  });
}

/// Whether the block adds to an accumulator that was started outside it.
inline bool feeds_accumulator(const Block& block) {
  return std::ranges::any_of(block, [](const Statement& statement) {
    const auto* loop = std::get_if<Loop>(&statement);
    return loop ? feeds_accumulator(loop->body) : std::holds_alternative<Accumulate>(statement);
  });
}

inline void append(Block& block, Block more) {
  std::ranges::move(more, std::back_inserter(block));
}

/// The body inside a scalar loop over each of the axes, outermost first.
inline Block nested(std::span<const SymInt> axes, Block body) {
  for (const SymInt& axis : std::views::reverse(axes)) {
    body = {Loop{.axis = axis, .body = std::move(body)}};
  }
  return body;
}

}  // namespace frit::ir
