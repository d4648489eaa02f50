#include "passes/loops/stages.h"

#include <algorithm>
#include <ranges>

#include "ir/sizes/guards.h"

namespace frit::passes {

using ir::Expr;
using ir::Shape;
using ir::SymInt;

std::vector<Expr> Stage::expressions() const {
  std::vector<Expr> roots = address->operands;
  roots.push_back(value);
  return ir::reachable(roots);
}

std::vector<Expr> Stage::loads() const {
  std::vector<Expr> found = expressions();
  std::erase_if(found, [](Expr each) { return each->kind != ir::ExprNode::Kind::load; });
  return found;
}

std::vector<int> data_behind(const SymInt& extent) {
  std::vector<int> ids;
  ir::for_each_atom(extent, [&](const SymInt& atom) {
    if (atom.as_atom()->kind == ir::Atom::Kind::indirect) {
      ids.push_back(atom.as_atom()->id);
    }
  });
  return ids;
}

bool is_segmented(const Stage& stage) {
  return std::ranges::any_of(stage.ordered,
                             [](const SymInt& axis) { return !data_behind(axis).empty(); });
}

Shape LoopContext::new_index(const Shape& sizes) {
  Shape index;
  for (const SymInt& size : sizes) {
    index.push_back(size == 1 ? 0 : new_axis(size));
  }
  return index;
}

ir::BufferId LoopContext::new_storage(ir::TensorType layout) {
  const auto buffer = static_cast<ir::BufferId>(storages.size());
  storages.push_back({.layout = std::move(layout), .home = buffer});
  return buffer;
}

Expr LoopContext::element(ir::BufferId buffer, const Shape& index, Expr condition) {
  const ir::TensorType& layout = storages[buffer].layout;
  return pool.load(layout.dtype, buffer, dot(index, layout.strides),
                   condition ? condition : pool.truth(true));
}

Shape axes_in(const Shape& index) {
  Shape axes = index;
  std::erase_if(axes, [](const SymInt& entry) { return entry.is_constant(); });
  return axes;
}

Shape extents_of(const Shape& axes) {
  Shape extents;
  for (const SymInt& axis : axes) {
    extents.push_back(ir::extent_of(axis));
  }
  return extents;
}

bool contains(const Shape& axes, const SymInt& axis) {
  return std::ranges::find(axes, axis) != axes.end();
}

Shape without(Shape axes, const Shape& removed) {
  std::erase_if(axes, [&](const SymInt& axis) { return contains(removed, axis); });
  return axes;
}

SymInt dot(const Shape& index, const Shape& strides) {
  SymInt offset = 0;
  for (std::size_t axis = 0; axis < index.size(); ++axis) {
    offset = offset + index[axis] * strides[axis];
  }
  return offset;
}

Stage copy_stage(LoopContext& context, ir::BufferId from, ir::BufferId to) {
  const ir::TensorType layout = context.storages[to].layout;
  const Shape index = context.new_index(layout.sizes);
  Shape order;
  for (const std::int64_t axis : ir::stride_order(layout)) {
    order.push_back(index[axis]);
  }
  return {.axes = axes_in(order),
          .address = context.element(to, index),
          .value = context.element(from, index)};
}

void rename(Stage& stage, ir::Rewriter& rewrite) {
  stage.axes = rewrite(stage.axes);
  stage.ordered = rewrite(stage.ordered);
  stage.address = rewrite(stage.address);
  stage.value = rewrite(stage.value);
  stage.position = rewrite(stage.position);
}

void split_axis(Stage& stage, const SymInt& axis, const SymInt& high, const SymInt& low) {
  ir::Rewriter rewrite(*stage.value->pool,
                       ir::replacing({{axis, high * ir::extent_of(low) + low}}));
  for (Shape* list : {&stage.axes, &stage.ordered}) {
    if (const auto place = std::ranges::find(*list, axis); place != list->end()) {
      *place = low;
      list->insert(place, high);
    }
  }
  rename(stage, rewrite);
}

std::optional<ir::AxisMap> writing_iteration(const Stage& producer, const SymInt& offset) {
  Shape unplaced = producer.kind == Stage::Kind::scan ? producer.all_axes() : producer.axes;
  ir::AxisMap minor_first;
  SymInt stride = 1;
  while (!unplaced.empty()) {
    const auto next = std::ranges::find_if(unplaced, [&](const SymInt& axis) {
      return ir::stride_of(producer.address->index, axis) == stride;
    });
    if (next == unplaced.end()) {
      return std::nullopt;
    }
    minor_first.emplace_back(*next, stride);
    stride = stride * ir::extent_of(*next);
    unplaced.erase(next);
  }
  ir::AxisMap iteration;
  SymInt rest = offset;
  for (const auto& [axis, step] : std::views::reverse(minor_first)) {
    // If the terms do not cancel, the expression grows with each axis. Give up before it explodes.
    constexpr std::size_t most_factors = 16'384;
    if ((rest.factor_count() + step.factor_count()) * (step.terms().size() + 2) > most_factors) {
      return std::nullopt;
    }
    const SymInt coordinate = ir::floor_div(rest, step);
    rest = rest - coordinate * step;
    iteration.emplace_back(axis, coordinate);
  }
  return iteration;
}

}  // namespace frit::passes
