#include "passes/loops/stage_axes.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/sizes/guards.h"
#include "passes/loops/backend.h"
#include "passes/loops/estimates.h"

namespace frit::passes {
namespace {

using ir::Expr;
using ir::Shape;
using ir::SymInt;

struct Split {
  SymInt axis;
  SymInt high_extent;
  SymInt low_extent;
};

/// A split of one of the axes that would take it out of this quotient.
std::optional<Split> split_for(const ir::Atom& quotient, const Shape& axes) {
  for (const SymInt& axis : axes) {
    const auto stride = ir::stride_of(quotient.left, axis);
    const auto low = stride ? ir::exact_div(quotient.right, *stride) : std::nullopt;
    const auto high = low ? ir::exact_div(ir::extent_of(axis), *low) : std::nullopt;
    if (high && *low != 1 && *high != 1 && ir::provably_nonnegative(*low) &&
        ir::provably_nonnegative(*high)) {
      return Split{axis, *high, *low};
    }
  }
  return std::nullopt;
}

std::optional<Split> find_split(const Stage& stage) {
  const Shape axes = stage.kind == Stage::Kind::scan ? stage.axes : stage.all_axes();
  std::optional<Split> found;
  for (const Expr value : stage.expressions()) {
    ir::for_each_atom(value->index, [&](const SymInt& atom) {
      if (!found && atom.as_atom()->kind == ir::Atom::Kind::quotient) {
        found = split_for(*atom.as_atom(), axes);
      }
    });
  }
  return found;
}

void split_divided_axes(Stage& stage, LoopContext& context) {
  for (int round = 0; round < ir::max_rank; ++round) {
    const auto split = find_split(stage);
    if (!split) {
      return;
    }
    const SymInt high = context.new_axis(split->high_extent);
    split_axis(stage, split->axis, high, context.new_axis(split->low_extent));
  }
}

}  // namespace

std::vector<std::vector<double>> load_strides(const Shape& index, Expr value) {
  std::vector<std::vector<double>> all;
  for (const Expr load : ir::reachable({&value, 1})) {
    if (load->kind != ir::ExprNode::Kind::load) {
      continue;
    }
    std::vector<double>& strides = all.emplace_back();
    for (const SymInt& axis : index) {
      const auto stride = axis.is_constant() ? std::nullopt : interior_stride(load->index, axis);
      strides.push_back(stride ? std::abs(typical(*stride)) : 0);
    }
  }
  std::ranges::stable_sort(all, {},
                           [](const auto& strides) { return std::ranges::count(strides, 0); });
  return all;
}

ir::Axes order_by_loads(const Shape& index, Expr value) {
  const auto loads = load_strides(index, value);
  // Positive if `first` belongs inside `second`, and 0 if no load says.
  const auto preference = [&](std::int64_t first, std::int64_t second) -> double {
    for (const std::vector<double>& strides : loads) {
      if (strides[first] != 0 && strides[second] != 0 && strides[first] != strides[second]) {
        return strides[second] - strides[first];
      }
    }
    return 0;
  };
  ir::Axes order(index.size());
  std::iota(order.begin(), order.end(), 0);
  for (std::size_t placed = 1; placed < order.size(); ++placed) {
    std::size_t moving = placed;
    for (std::size_t other = placed; other-- > 0;) {
      const double inward = preference(order[other], order[moving]);
      if (inward < 0) {
        break;
      }
      if (inward > 0) {
        std::swap(order[other], order[moving]);
        moving = other;
      }
    }
  }
  return order;
}

bool is_reorderable(const Stage& stage) {
  // An arg-reduction keeps its logical order, in which a later value never wins a tie.
  return stage.kind == Stage::Kind::reduce && !stage.position && !stage.ordered.empty();
}

void order_reduced_axes(Stage& stage) {
  const Shape reduced = stage.ordered;
  std::ranges::transform(order_by_loads(reduced, stage.value), stage.ordered.begin(),
                         [&](std::int64_t axis) { return reduced[axis]; });
}

std::vector<Stage> shape_stage(Stage stage, LoopContext& context) {
  split_divided_axes(stage, context);
  // Segments differ in length, so no one count of parts would suit them all.
  const auto is_ragged = [&](const SymInt& extent) {
    const auto varies = [&](const SymInt& axis) { return ir::depends_on(extent, axis); };
    return std::ranges::any_of(stage.axes, varies);
  };
  if (is_segmented(stage) || std::ranges::any_of(extents_of(stage.ordered), is_ragged)) {
    return {std::move(stage)};
  }
  return context.backend.split(std::move(stage), context);
}

}  // namespace frit::passes
