#include "passes/partition.h"

#include <algorithm>
#include <unordered_map>

#include "passes/estimates.h"

namespace frit::passes {
namespace {

using ir::Block;
using ir::Expr;
using ir::Shape;
using ir::SymInt;
using Kind = ir::ExprNode::Kind;

/// The expressions that all the copies of a body may add up to.
constexpr std::int64_t size_budget = 2000;
/// A stretch shorter than this share of the axis is not worth a copy of its own.
constexpr double shortest_share = 1.0 / 12;

/// A condition that changes once along an axis.
struct Change {
  SymInt condition;
  SymInt at;
  bool holds_before = false;
};

/// A stretch of an axis, and the conditions that are settled on it.
struct Piece {
  SymInt begin;
  SymInt end;
  std::unordered_map<SymInt, bool> settled;
  bool is_long = false;
};

/// Whether the value is known before the loops inside `enclosing` start.
bool is_known_in(const SymInt& value, const Shape& enclosing) {
  bool known = true;
  ir::for_each_atom(value, [&](const SymInt& atom) {
    const ir::Atom::Kind kind = atom.as_atom()->kind;
    known = known && kind != ir::Atom::Kind::indirect &&
            (kind != ir::Atom::Kind::axis || contains(enclosing, atom));
  });
  return known;
}

/// The conditions of loads that change once along the axis, in their likely order.
std::vector<Change> changes_along(const SymInt& axis, const std::vector<Expr>& values,
                                  const Shape& enclosing) {
  std::vector<Expr> conditions;
  for (const Expr value : values) {
    if (value->kind == Kind::load) {
      conditions.push_back(value->operands[0]);
    }
  }
  std::vector<Change> changes;
  for (const Expr condition : ir::reachable(conditions)) {
    const auto stride = ir::stride_of(condition->index, axis);
    if (condition->kind != Kind::nonnegative || !stride || !stride->is_constant() || *stride == 0) {
      continue;
    }
    const SymInt rest = condition->index - axis * *stride;
    const bool falls = stride->constant() < 0;
    if (is_known_in(rest, enclosing)) {
      const SymInt at = falls ? ir::floor_div(rest, -*stride) + 1 : ir::ceil_div(-rest, *stride);
      changes.push_back({condition->index, at, falls});
      changes.push_back({-condition->index - 1, at, !falls});
    }
  }
  std::ranges::stable_sort(changes, {}, [](const Change& change) { return typical(change.at); });
  return changes;
}

/// The pieces cover the axis in order whatever the sizes turn out to be, as each cut is clamped to
/// the one before. Neighbouring short pieces are left as one.
std::vector<Piece> pieces_of(const SymInt& axis, const std::vector<Change>& changes) {
  const SymInt& extent = ir::extent_of(axis);
  const double shortest = std::max(typical(extent) * shortest_share, 1.0);
  std::vector<Piece> pieces;
  SymInt begin = 0;
  for (std::size_t next = 0; next <= changes.size(); ++next) {
    const SymInt limit = next < changes.size() ? changes[next].at : extent;
    Piece piece{.begin = begin, .end = ir::max(begin, ir::min(limit, extent))};
    piece.end = next < changes.size() ? piece.end : extent;
    if (piece.end == begin) {
      continue;
    }
    piece.is_long = typical(piece.end - begin) >= shortest;
    for (std::size_t index = 0; index < changes.size(); ++index) {
      const Change& change = changes[index];
      if (index < next || ir::provably_nonnegative(change.at - limit)) {
        piece.settled[change.condition] = change.holds_before == (index >= next);
      }
    }
    begin = piece.end;
    if (!piece.is_long && !pieces.empty() && !pieces.back().is_long) {
      pieces.back().end = piece.end;
      std::erase_if(pieces.back().settled, [&](const auto& entry) {
        const auto same = piece.settled.find(entry.first);
        return same == piece.settled.end() || same->second != entry.second;
      });
    } else {
      pieces.push_back(std::move(piece));
    }
  }
  return pieces;
}

/// Edges run seldom and are full of masks, so they are not worth the compile time of unrolling.
Block rolled_up(Block block) {
  for (ir::Statement& statement : block) {
    if (auto* loop = std::get_if<ir::Loop>(&statement)) {
      loop->unroll = 1;
    }
    for (Block* inner : ir::blocks_of(statement)) {
      *inner = rolled_up(std::move(*inner));
    }
  }
  return block;
}

class Partitioner {
 public:
  Partitioner(Shape parallel, LoopContext& context)
      : enclosing_(std::move(parallel)), parallel_count_(enclosing_.size()), context_(context) {}

  /// Branches on parallel axis `level` and those after it, then cuts the loops.
  Block branch(Block body, std::size_t level) {
    if (level == parallel_count_) {
      return cut_loops(std::move(body));
    }
    const SymInt axis = enclosing_[level];
    const std::vector<Piece> pieces = affordable_pieces(axis, body);
    const bool all_long = !pieces.empty() && std::ranges::all_of(pieces, &Piece::is_long);
    if (pieces.empty()) {
      return branch(std::move(body), level + 1);
    }
    Block chain = all_long ? branch(settle(body, pieces.back()), level + 1) : rolled_up(body);
    for (const Piece& piece : std::span(pieces).first(pieces.size() - (all_long ? 1 : 0))) {
      if (piece.is_long) {
        const Expr inside =
            ir::apply(ir::Primitive::bit_and, {context_.pool.nonnegative(axis - piece.begin),
                                               context_.pool.nonnegative(piece.end - 1 - axis)});
        chain = {ir::Branch{inside, branch(settle(body, piece), level + 1), std::move(chain)}};
      }
    }
    return chain;
  }

 private:
  /// Empty if there is nothing to cut, or no budget for it.
  std::vector<Piece> affordable_pieces(const SymInt& axis, const Block& body) {
    const std::vector<Expr> values = ir::expressions_in(body);
    const std::vector<Change> changes = changes_along(axis, values, enclosing_);
    if (changes.empty()) {
      return {};
    }
    std::vector<Piece> pieces = pieces_of(axis, changes);
    const std::int64_t growth = (std::ssize(pieces) - 1) * std::ssize(values);
    if (growth > budget_) {
      return {};
    }
    budget_ -= growth;
    return pieces;
  }

  Block settle(const Block& body, const Piece& piece) {
    ir::Rewriter rewrite(context_.pool, {}, [&](ir::ExprNode& node) {
      const auto settled = piece.settled.find(node.index);
      const bool is_settled = node.kind == Kind::nonnegative && settled != piece.settled.end();
      return is_settled ? context_.pool.truth(settled->second) : Expr();
    });
    return rewrite(body);
  }

  Block cut_loops(Block block) {
    Block result;
    for (ir::Statement& statement : block) {
      if (auto* loop = std::get_if<ir::Loop>(&statement)) {
        cut(std::move(*loop), result);
        continue;
      }
      for (Block* inner : ir::blocks_of(statement)) {
        *inner = cut_loops(std::move(*inner));
      }
      result.push_back(std::move(statement));
    }
    return result;
  }

  ir::Loop with_inner_cuts(ir::Loop loop) {
    const std::size_t depth = enclosing_.size();
    // All lanes run an inner loop together, so its bounds cannot depend on a vector axis.
    if (loop.lanes == 1) {
      enclosing_.push_back(loop.axis);
    }
    loop.body = cut_loops(std::move(loop.body));
    enclosing_.resize(depth);
    return loop;
  }

  void cut(ir::Loop loop, Block& result) {
    const std::vector<Piece> pieces = affordable_pieces(loop.axis, loop.body);
    for (const Piece& piece : pieces) {
      const SymInt axis = context_.new_axis(piece.end - piece.begin);
      ir::Rewriter shift(context_.pool, ir::replacing({{loop.axis, piece.begin + axis}}));
      ir::Loop part{axis, loop.lanes, loop.unroll, shift(settle(loop.body, piece))};
      if (piece.is_long) {
        result.emplace_back(with_inner_cuts(std::move(part)));
      } else {
        result.push_back(rolled_up({std::move(part)}).front());
      }
    }
    if (pieces.empty()) {
      result.emplace_back(with_inner_cuts(std::move(loop)));
    }
  }

  Shape enclosing_;
  std::size_t parallel_count_;
  LoopContext& context_;
  std::int64_t budget_ = size_budget;
};

}  // namespace

Block partition(const Shape& parallel, Block body, LoopContext& context) {
  return Partitioner(parallel, context).branch(std::move(body), 0);
}

}  // namespace frit::passes
