#include "passes/cpu/partials.h"

#include "passes/loops/estimates.h"
#include "passes/loops/stage_axes.h"

namespace frit::passes {
namespace {

using ir::Reduction;
using ir::Shape;
using ir::SymInt;

/// The stage on fresh axes, the first of which numbers the parts.
Stage in_parts(Stage stage, std::int64_t length, LoopContext& context) {
  const SymInt whole = stage.ordered.front();
  const SymInt part = context.new_axis(ir::ceil_div(ir::extent_of(whole), length));
  stage.ordered.front() = context.new_axis(ir::min(length, ir::extent_of(whole) - part * length));
  ir::AxisMap fresh{{whole, part * length + stage.ordered.front()}};
  for (const SymInt& axis : stage.axes) {
    fresh.emplace_back(axis, context.new_axis(ir::extent_of(axis)));
  }
  ir::Rewriter rewrite(context.pool, ir::replacing(fresh));
  rename(stage, rewrite);
  stage.axes.insert(stage.axes.begin(), part);
  return stage;
}

/// Gives the stage a new buffer, with an element for each point of `axes`.
void store_apart(Stage& stage, DType dtype, const Shape& axes, LoopContext& context) {
  const auto layout = ir::TensorType::contiguous(dtype, extents_of(axes));
  stage.address = context.element(context.new_storage(layout), axes);
}

Shape starting_with(const SymInt& first, Shape rest) {
  rest.insert(rest.begin(), first);
  return rest;
}

/// A stage of the same kind, along the totals of the parts.
Stage across_parts(const Stage& stage, const Stage& totals, LoopContext& context) {
  Stage across{.kind = stage.kind,
               .ordered = {context.new_axis(ir::extent_of(totals.axes.front()))},
               .reduction = stage.reduction};
  for (const SymInt& axis : stage.axes) {
    across.axes.push_back(context.new_axis(ir::extent_of(axis)));
  }
  across.value = context.element(totals.buffer(), starting_with(across.ordered[0], across.axes));
  return across;
}

/// The winner is that of the first part with the best value.
std::vector<Stage> split_search(const Stage& stage, std::int64_t length, LoopContext& context) {
  Stage values = in_parts(stage, length, context);
  values.reduction = stage.reduction == Reduction::argmax ? Reduction::max : Reduction::min;
  values.position = {};
  store_apart(values, stage.value->dtype, values.axes, context);
  Stage positions = in_parts(stage, length, context);
  store_apart(positions, DType::i64, positions.axes, context);

  Stage winner = across_parts(stage, values, context);
  winner.position = context.pool.index(winner.ordered[0]);
  store_apart(winner, DType::i64, winner.axes, context);

  const SymInt part = ir::ExprPool::as_index(context.element(winner.buffer(), stage.axes),
                                             ir::extent_of(winner.ordered[0]));
  const Stage result{.axes = stage.axes,
                     .address = stage.address,
                     .value = context.element(positions.buffer(), starting_with(part, stage.axes))};
  return {values, positions, winner, result};
}

std::vector<Stage> split_reduction(Stage stage, std::int64_t length, LoopContext& context) {
  Shape sizes = extents_of(stage.axes);
  sizes.insert(sizes.begin(), ir::ceil_div(ir::extent_of(stage.ordered.front()), length));
  const ir::BufferId partials =
      context.new_storage(ir::TensorType::contiguous(stage.value->dtype, sizes));

  Stage total = stage;
  total.ordered = {context.new_axis(sizes[0])};
  total.value = context.element(partials, ir::joined(total.ordered, total.axes));

  stage = in_parts(std::move(stage), length, context);
  stage.address = context.element(partials, stage.axes);

  std::vector<Stage> stages{std::move(stage)};
  for (Stage& rest : shape_stage(std::move(total), context)) {
    stages.push_back(std::move(rest));
  }
  return stages;
}

}  // namespace

std::vector<Stage> split_into_partials(Stage stage, std::optional<std::int64_t> length,
                                       LoopContext& context) {
  if (!length || typical(ir::extent_of(stage.ordered.front())) <= static_cast<double>(*length)) {
    return {std::move(stage)};
  }
  return stage.position ? split_search(stage, *length, context)
                        : split_reduction(std::move(stage), *length, context);
}

}  // namespace frit::passes
