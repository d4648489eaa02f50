#include "passes/cpu/partition.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "ir/program/accesses.h"
#include "ir/sizes/guards.h"
#include "passes/cpu/cost_model.h"
#include "passes/loops/estimates.h"

namespace frit::passes {
namespace {

using Costs = CpuCostModel;
using ir::Block;
using ir::Expr;
using ir::Shape;
using ir::SymInt;
using Kind = ir::ExprNode::Kind;

constexpr std::size_t most_linear_forms = 8;

/// A place on an axis, and whether `condition` >= 0 on either side of it, where that is known.
struct Change {
  SymInt condition;
  SymInt at;
  std::optional<bool> before;
  std::optional<bool> after;
};

/// Whether each of some indices is at least 0.
using Settled = std::unordered_map<SymInt, bool>;

/// A stretch of an axis, and the conditions that are settled on it.
struct Piece {
  SymInt begin;
  SymInt end;
  Settled settled;
  bool is_long = false;
  double likely_length = 0;
};

bool is_extremum(const ir::Atom& atom) {
  return atom.kind == ir::Atom::Kind::min || atom.kind == ir::Atom::Kind::max;
}

/// The forms that the value takes as each minimum or maximum along the axis picks either operand.
Shape linear_forms(const SymInt& value, const SymInt& axis) {
  Shape forms{value};
  for (const ir::Term& term : value.terms()) {
    const ir::Atom& atom = *term.factors.front();
    const SymInt addend(0, {term});
    if (term.factors.size() > 1 || !is_extremum(atom) || !ir::depends_on(addend, axis)) {
      continue;
    }
    Shape finer;
    for (const SymInt* operand : {&atom.left, &atom.right}) {
      for (const SymInt& side : linear_forms(*operand, axis)) {
        for (const SymInt& form : forms) {
          finer.push_back(form - addend + (side * term.coefficient));
        }
      }
    }
    finer.resize(std::min(finer.size(), most_linear_forms));
    forms = std::move(finer);
  }
  return forms;
}

/// Adds the differences whose signs decide the index's minima and maxima along the axis.
void add_clamps(const SymInt& index, const SymInt& axis, Shape& conditions) {
  for (const ir::Term& term : index.terms()) {
    for (const auto& atom : term.factors) {
      if (atom->is_variable() ||
          !(ir::depends_on(atom->left, axis) || ir::depends_on(atom->right, axis))) {
        continue;
      }
      add_clamps(atom->left, axis, conditions);
      add_clamps(atom->right, axis, conditions);
      if (is_extremum(*atom)) {
        conditions.push_back(atom->right - atom->left);
      }
    }
  }
}

/// The index with the winner in place of each minimum or maximum that is settled.
SymInt unclamped(const SymInt& index, const Settled& settled) {
  const auto resolve = [&](const ir::Atom& atom) {
    const SymInt left = unclamped(atom.left, settled);
    const SymInt right = unclamped(atom.right, settled);
    const bool is_min = atom.kind == ir::Atom::Kind::min;
    if (const auto known = settled.find(right - left);
        is_extremum(atom) && known != settled.end()) {
      return std::optional(known->second == is_min ? left : right);
    }
    if (left == atom.left && right == atom.right) {
      return std::optional<SymInt>();
    }
    if (!is_extremum(atom)) {
      return std::optional(ir::floor_div(left, right));
    }
    return std::optional(is_min ? ir::min(left, right) : ir::max(left, right));
  };
  SymInt result = index;
  for (const ir::Term& term : index.terms()) {
    ir::Term kept{term.coefficient, {}};
    SymInt resolved = 1;
    for (const auto& atom : term.factors) {
      if (const auto simpler = atom->is_variable() ? std::nullopt : resolve(*atom)) {
        resolved = resolved * *simpler;
      } else {
        kept.factors.push_back(atom);
      }
    }
    if (kept.factors.size() < term.factors.size()) {
      const SymInt rest = kept.factors.empty() ? SymInt(term.coefficient) : SymInt(0, {kept});
      result = result - SymInt(0, {term}) + (rest * resolved);
    }
  }
  return result;
}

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

/// The least that the value comes to in the loops that are not `enclosing`, if it is linear in
/// them.
std::optional<SymInt> least_within(SymInt value, const Shape& enclosing) {
  Shape inner;
  ir::for_each_atom(value, [&](const SymInt& atom) {
    if (atom.as_atom()->kind == ir::Atom::Kind::axis && !contains(enclosing, atom)) {
      inner.push_back(atom);
    }
  });
  for (const SymInt& axis : std::views::reverse(inner)) {
    const auto stride = ir::stride_of(value, axis);
    if (!stride || !stride->is_constant()) {
      return std::nullopt;
    }
    const SymInt worst = stride->constant() < 0 ? ir::extent_of(axis) - 1 : 0;
    value = value + ((worst - axis) * *stride);
  }
  return value;
}

/// What decides, along the axis, whether the loads read and where. A clamp costs next to nothing
/// unless it differs between lanes.
Shape conditions_of_loads(const SymInt& axis, bool has_lanes, const std::vector<Expr>& values) {
  Shape conditions;
  std::vector<Expr> operands;
  for (const Expr value : values) {
    if (value->kind == Kind::load) {
      add_clamps(has_lanes ? value->index : 0, axis, conditions);
      std::ranges::copy(value->operands, std::back_inserter(operands));
    }
  }
  for (const Expr condition : ir::reachable(operands)) {
    if (condition->kind == Kind::nonnegative) {
      conditions.push_back(condition->index);
    }
  }
  Shape distinct;
  for (const SymInt& condition : conditions) {
    const Shape forms = has_lanes ? linear_forms(condition, axis) : Shape{condition};
    std::ranges::copy_if(forms, std::back_inserter(distinct),
                         [&](const SymInt& form) { return !contains(distinct, form); });
  }
  return distinct;
}

/// The places where those conditions change, in their likely order. Lanes share their inner loops,
/// which cannot be cut for each, so a vector axis is also cut where a condition comes to hold
/// throughout those.
std::vector<Change> changes_along(const SymInt& axis, bool has_lanes,
                                  const std::vector<Expr>& values, const Shape& enclosing) {
  std::vector<Change> changes;
  for (const SymInt& condition : conditions_of_loads(axis, has_lanes, values)) {
    const auto stride = ir::stride_of(condition, axis);
    if (!stride || !stride->is_constant() || *stride == 0) {
      continue;
    }
    // It holds where `rest + axis * step` is not negative.
    const auto add = [&](const SymInt& index, const SymInt& rest, const SymInt& step, bool holds) {
      Change change{index, ir::ceil_div(-rest, step), std::nullopt, holds};
      if (step.constant() < 0) {
        change = {index, ir::floor_div(rest, -step) + 1, holds, std::nullopt};
      }
      changes.push_back(change);
    };
    for (const bool holds : {true, false}) {
      const SymInt tested = holds ? condition : -condition - 1;
      const SymInt step = holds ? *stride : -*stride;
      const SymInt rest = tested - (axis * step);
      const auto least = has_lanes ? least_within(rest, enclosing) : rest;
      if (least && is_known_in(*least, enclosing) && !ir::depends_on(*least, axis)) {
        add(tested, *least, step, true);
        add(-tested - 1, *least, step, false);
      }
    }
  }
  std::ranges::stable_sort(changes, {}, [](const Change& change) { return typical(change.at); });
  return changes;
}

/// The most that a length is likely to be at the start, middle or end of the axes around it.
double likely_longest(const SymInt& length) {
  double longest = 0;
  for (const double share : {0.0, 0.5, 1.0}) {
    const auto position = [share](const ir::Atom& variable) -> std::optional<SymInt> {
      if (variable.kind != ir::Atom::Kind::axis) {
        return std::nullopt;
      }
      return static_cast<std::int64_t>(share * std::max(typical(variable.left) - 1, 0.0));
    };
    longest = std::max(longest, typical(ir::substitute(length, position)));
  }
  return longest;
}

/// The pieces cover the axis in order whatever the sizes turn out to be, as each cut is clamped to
/// the one before. Neighbouring short pieces are left as one.
std::vector<Piece> pieces_of(const SymInt& axis, const std::vector<Change>& changes) {
  const SymInt& extent = ir::extent_of(axis);
  const double shortest = std::max(typical(extent) * Costs::shortest_piece_share, 1.0);
  std::vector<Piece> pieces;
  SymInt begin = 0;
  for (std::size_t next = 0; next <= changes.size(); ++next) {
    const SymInt limit = next < changes.size() ? changes[next].at : extent;
    if (next > 0 && next < changes.size() && limit == changes[next - 1].at) {
      continue;
    }
    Piece piece{.begin = begin, .end = ir::max(begin, ir::min(limit, extent))};
    piece.end = next < changes.size() ? piece.end : extent;
    if (piece.end == begin) {
      continue;
    }
    piece.likely_length = likely_longest(piece.end - begin);
    if (next > 0 && next < changes.size() && !is_known_in(limit, {})) {
      // Cuts that move from tile to tile may hold this piece in any of them.
      piece.likely_length = std::max(piece.likely_length, typical(limit - changes[next - 1].at));
    }
    piece.is_long = piece.likely_length >= shortest;
    for (std::size_t index = 0; index < changes.size(); ++index) {
      const Change& change = changes[index];
      const std::optional<bool> holds = index < next ? change.after : change.before;
      if (holds && (index < next || ir::provably_nonnegative(change.at - limit))) {
        piece.settled[change.condition] = *holds;
      }
    }
    begin = piece.end;
    if (!piece.is_long && !pieces.empty() && !pieces.back().is_long) {
      pieces.back().end = piece.end;
      pieces.back().likely_length += piece.likely_length;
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

/// Whether one vector is likely to cover the loop, and its loads need only masks. Pieces would then
/// take a vector each.
bool is_one_masked_vector(const ir::Loop& loop) {
  if (loop.lanes == 1 || typical_points({&loop.axis, 1}) > loop.lanes) {
    return false;
  }
  return std::ranges::all_of(ir::accesses_in(loop.body), [&](Expr access) {
    const auto stride = ir::stride_of(access->index, loop.axis);
    return size_of(access->dtype) >= 4 && (stride == SymInt(0) || stride == SymInt(1));
  });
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

/// Removes the vectors from code that almost never runs, to save compile time.
Block in_scalars(Block block) {
  for (ir::Statement& statement : block) {
    if (auto* loop = std::get_if<ir::Loop>(&statement); loop && !feeds_accumulator(loop->body)) {
      loop->lanes = 1;
    }
    for (Block* inner : ir::blocks_of(statement)) {
      *inner = in_scalars(std::move(*inner));
    }
  }
  return block;
}

class Partitioner {
 public:
  Partitioner(Shape parallel, LoopContext& context)
      : enclosing_(std::move(parallel)), parallel_count_(enclosing_.size()), context_(context) {}

  /// Tests of whether a tensor is empty move out of the accesses, into one branch around the body.
  Block run(Block body) {
    Expr is_filled = context_.pool.truth(true);
    Piece filled;
    for (const Expr access : ir::accesses_in(body)) {
      for (const Expr part : ir::reachable({access->operands.data(), 1})) {
        const SymInt size = part->index + 1;
        if (part->kind == Kind::nonnegative && size.bounds().low == 0 && is_known_in(size, {}) &&
            ir::example_of(size) > 0 && filled.settled.emplace(part->index, true).second) {
          is_filled = ir::apply(ir::Primitive::bit_and, {is_filled, part});
        }
      }
    }
    if (filled.settled.empty()) {
      return branch(std::move(body), 0);
    }
    Block usual = branch(settle(body, filled), 0);
    return {ir::Branch{is_filled, std::move(usual), in_scalars(rolled_up(std::move(body)))}};
  }

 private:
  /// Branches on parallel axis `level` and those after it, then cuts the loops.
  Block branch(Block body, std::size_t level) {
    if (level == parallel_count_) {
      return cut_loops(std::move(body));
    }
    const SymInt axis = enclosing_[level];
    const std::vector<Piece> pieces = affordable_pieces(axis, false, body);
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

  /// Empty if there is nothing to cut, or no budget for it.
  std::vector<Piece> affordable_pieces(const SymInt& axis, bool has_lanes, const Block& body) {
    const std::vector<Expr> values = ir::expressions_in(body);
    const std::vector<Change> changes = changes_along(axis, has_lanes, values, enclosing_);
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
      node.index = unclamped(node.index, piece.settled);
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
    const std::vector<Piece> pieces = is_one_masked_vector(loop)
                                          ? std::vector<Piece>()
                                          : affordable_pieces(loop.axis, loop.lanes > 1, loop.body);
    for (const Piece& piece : pieces) {
      const SymInt axis = context_.new_axis(piece.end - piece.begin);
      ir::Rewriter shift(context_.pool, ir::replacing({{loop.axis, piece.begin + axis}}));
      ir::Loop part{axis, loop.lanes, loop.unroll, shift(settle(loop.body, piece))};
      if (piece.is_long) {
        result.emplace_back(with_inner_cuts(std::move(part)));
      } else {
        if (piece.likely_length <= Costs::longest_scalar_edge && !feeds_accumulator(part.body)) {
          part.lanes = 1;
        }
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
  std::int64_t budget_ = Costs::most_partitioned_expressions;
};

}  // namespace

Block partition(const Shape& parallel, Block body, LoopContext& context) {
  return Partitioner(parallel, context).run(std::move(body));
}

}  // namespace frit::passes
