#include "passes/loops/ordered_parts.h"

#include "ir/program/combine.h"
#include "passes/loops/estimates.h"

namespace frit::passes {
namespace {

using ir::Expr;
using ir::Reduction;
using ir::Shape;
using ir::SymInt;

/// Gives the stage a new buffer, with an element for each point of `axes`.
void store_apart(Stage& stage, DType dtype, const Shape& axes, LoopContext& context) {
  const auto layout = ir::TensorType::contiguous(dtype, extents_of(axes));
  stage.address = context.element(context.new_storage(layout), axes);
}

/// The reduction of each part's values.
Stage part_totals(const Stage& stage, Reduction reduction, std::int64_t length,
                  LoopContext& context) {
  Stage totals = in_parts(stage, length, context);
  totals.kind = Stage::Kind::reduce;
  totals.reduction = reduction;
  totals.position = {};
  store_apart(totals, stage.value->dtype, totals.axes, context);
  return totals;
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
  const Reduction best = stage.reduction == Reduction::argmax ? Reduction::max : Reduction::min;
  const Stage values = part_totals(stage, best, length, context);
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

/// Each part starts from the total of those before it.
std::vector<Stage> split_scan(const Stage& stage, std::int64_t length, LoopContext& context) {
  const Reduction reduction = stage.reduction.value_or(Reduction::sum);
  const Stage totals = part_totals(stage, reduction, length, context);
  Stage carries = across_parts(stage, totals, context);
  store_apart(carries, stage.value->dtype, starting_with(carries.ordered[0], carries.axes),
              context);

  Stage parts = in_parts(stage, length, context);
  Shape previous = parts.axes;
  previous[0] = previous[0] - 1;
  const Expr takes_carry = ir::apply(
      ir::Primitive::bit_and,
      {context.pool.nonnegative(previous[0]), context.pool.nonnegative(-parts.ordered[0])});
  const Expr carry = context.element(carries.buffer(), previous, takes_carry);
  parts.value = ir::select(takes_carry, ir::combined(reduction, carry, parts.value), parts.value);
  return {totals, carries, parts};
}

}  // namespace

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

std::vector<Stage> split_into_ordered_parts(Stage stage, std::optional<std::int64_t> length,
                                            LoopContext& context) {
  if (!length || typical(ir::extent_of(stage.ordered.front())) <= static_cast<double>(*length)) {
    return {std::move(stage)};
  }
  return stage.position ? split_search(stage, *length, context)
                        : split_scan(stage, *length, context);
}

}  // namespace frit::passes
