#include "passes/loops/shared_axes.h"

#include <algorithm>

#include "ir/sizes/guards.h"

namespace frit::passes {
namespace {

using ir::AxisMap;
using ir::Expr;
using ir::SymInt;

constexpr std::size_t most_factors_in_coordinate = 512;
constexpr std::int64_t most_interleaved_pieces = 64;

bool same_extent(const SymInt& left, const SymInt& right) {
  return ir::known_equal(ir::extent_of(left), ir::extent_of(right));
}

/// For each outer axis, its value where the elements that `loads` read were written, if they all
/// agree on it. None if the loads cannot be traced to iterations.
std::optional<std::vector<std::optional<SymInt>>> rows_read(const Group& group,
                                                            const std::vector<Expr>& loads) {
  std::vector<std::optional<SymInt>> rows(group.outer.size());
  bool is_first = true;
  for (const Expr load : loads) {
    const auto producer = std::ranges::find(group.members, load->slot, &Stage::buffer);
    if (producer == group.members.end()) {
      continue;
    }
    const auto iteration = writing_iteration(*producer, load->index);
    const auto is_intricate = [](const AxisMap::value_type& coordinate) {
      return coordinate.second.factor_count() > most_factors_in_coordinate;
    };
    if (!iteration || std::ranges::any_of(*iteration, is_intricate)) {
      return std::nullopt;
    }
    for (std::size_t axis = 0; axis < rows.size(); ++axis) {
      const SymInt row = ir::substitute(group.outer[axis], ir::replacing(*iteration));
      rows[axis] = is_first || rows[axis] == row ? std::optional(row) : std::nullopt;
    }
    is_first = false;
  }
  return rows;
}

/// If `row` is one of the consumer's axes followed by finer ones, splits `outer` in the same way.
bool split_to_match(Group& group, std::size_t outer, const SymInt& row, const Stage& consumer,
                    LoopContext& context) {
  const SymInt whole = group.outer[outer];
  for (const SymInt& axis : consumer.axes) {
    const auto stride = ir::stride_of(row, axis);
    if (!stride || *stride == 0 || *stride == 1 ||
        ir::extent_of(axis) * *stride != ir::extent_of(whole)) {
      continue;
    }
    const SymInt finer = row - axis * *stride;
    const bool has_dependent = std::ranges::any_of(group.members, [&](const Stage& member) {
      return std::ranges::any_of(extents_of(member.ordered), [&](const SymInt& extent) {
        return ir::depends_on(extent, whole);
      });
    });
    if (has_dependent || !ir::provably_nonnegative(finer) || !ir::provably_less(finer, *stride)) {
      continue;
    }
    const SymInt high = context.new_axis(ir::extent_of(axis));
    const SymInt low = context.new_axis(*stride);
    for (Stage& member : group.members) {
      split_axis(member, whole, high, low);
    }
    group.outer[outer] = low;
    group.outer.insert(group.outer.begin() + static_cast<std::ptrdiff_t>(outer), high);
    return true;
  }
  return false;
}

}  // namespace

std::optional<AxisMap> match_consumer(Group& group, const Stage& consumer,
                                      const std::vector<Expr>& loads, LoopContext& context) {
  const auto rows = rows_read(group, loads);
  if (!rows) {
    return std::nullopt;
  }
  AxisMap shared;
  for (std::size_t outer = 0; outer < rows->size(); ++outer) {
    const std::optional<SymInt>& row = (*rows)[outer];
    if (!row) {
      continue;
    }
    if (contains(consumer.axes, *row)) {
      const bool is_taken = std::ranges::count(shared, *row, &AxisMap::value_type::first) > 0;
      if (!is_taken && same_extent(*row, group.outer[outer])) {
        shared.emplace_back(*row, group.outer[outer]);
      }
    } else if (split_to_match(group, outer, *row, consumer, context)) {
      return match_consumer(group, consumer, loads, context);
    }
  }
  return shared;
}

std::optional<AxisMap> match_sibling(const Group& group, const std::vector<Expr>& group_loads,
                                     const Stage& stage, const std::vector<Expr>& loads) {
  AxisMap shared;
  for (std::size_t axis = 0; axis < std::min(group.outer.size(), stage.axes.size()); ++axis) {
    if (!same_extent(stage.axes[axis], group.outer[axis])) {
      break;
    }
    shared.emplace_back(stage.axes[axis], group.outer[axis]);
  }
  const auto move_together = [&](Expr own, Expr other) {
    bool moves = shared.empty() && !own->index.is_constant();
    for (const auto& [axis, outer] : shared) {
      const auto stride = ir::stride_of(own->index, axis);
      if (!stride || stride != ir::stride_of(other->index, outer)) {
        return false;
      }
      moves = moves || *stride != 0;
    }
    return moves;
  };
  for (const Expr own : loads) {
    if (std::ranges::any_of(group_loads, [&](Expr other) {
          return own->slot == other->slot && move_together(own, other);
        })) {
      return shared;
    }
  }
  return std::nullopt;
}

std::optional<AxisMap> match_piece(const Group& group, const Stage& stage, bool may_lie_apart) {
  const auto is_piece = [&](const Stage& each) {
    return each.kind == Stage::Kind::update && each.buffer() == stage.buffer() &&
           each.ordered.empty() && !each.reduction;
  };
  if (group.members.empty() || !is_piece(stage) || !is_piece(group.members.front()) ||
      !std::ranges::equal(stage.axes, group.outer, same_extent)) {
    return std::nullopt;
  }
  AxisMap shared;
  for (std::size_t axis = 0; axis < stage.axes.size(); ++axis) {
    shared.emplace_back(stage.axes[axis], group.outer[axis]);
  }
  // Pieces never overlap, so any order of their stores is right.
  const SymInt own = ir::substitute(stage.address->index, ir::replacing(shared));
  const SymInt distance = own - group.members.front().address->index;
  const bool is_near =
      distance.is_constant() && std::abs(distance.constant()) < most_interleaved_pieces;
  const bool is_strided = std::ranges::none_of(
      group.outer, [&](const SymInt& axis) { return ir::stride_of(own, axis) == SymInt(1); });
  return may_lie_apart || (is_near && is_strided) ? std::optional(shared) : std::nullopt;
}

}  // namespace frit::passes
