#include "passes/cpu/long_reductions.h"

#include <algorithm>
#include <cmath>

#include "ir/base/dtypes.h"
#include "passes/cpu/cost_model.h"
#include "passes/cpu/partials.h"
#include "passes/loops/estimates.h"
#include "passes/loops/stage_axes.h"

namespace frit::passes {
namespace {

using Costs = CpuCostModel;
using ir::Expr;
using ir::Shape;
using ir::SymInt;

/// The most memory that any load passes over while one element of the result is computed.
double span_bytes(const Stage& stage) {
  double span = 0;
  for (const std::vector<double>& strides : load_strides(stage.ordered, stage.value)) {
    for (std::size_t axis = 0; axis < strides.size(); ++axis) {
      span = std::max(span, strides[axis] * typical_points({&stage.ordered[axis], 1}));
    }
  }
  return span * widest_element_bytes(stage.loads());
}

/// How many steps of the outermost reduced axis make one partial reduction, or none to leave it.
std::optional<std::int64_t> partial_length(const Stage& stage, const LoopContext& context) {
  const Costs costs(context.target);
  const double rows = typical_points(stage.axes);
  const double length = typical_points(stage.ordered);
  const double inner = length / typical_points({stage.ordered.data(), 1});
  const Shape all = stage.all_axes();
  const SymInt& along_memory = all[order_by_loads(all, stage.value).back()];
  if (stage.position && along_memory == stage.ordered.front() && inner >= Costs::fewest_columns &&
      length / inner >= Costs::fewest_columns) {
    // A search of a transposed matrix cannot be reordered, but its columns can run side by side.
    return 1;
  }
  const bool is_by_columns = contains(stage.axes, along_memory);
  if (is_by_columns && rows >= Costs::fewest_banded_columns &&
      length >= Costs::shortest_banded_column && span_bytes(stage) > costs.cached_span_bytes) {
    // Walking down whole columns would fetch a cache line or two from each of thousands of pages.
    return std::ceil(Costs::streams_at_once / inner);
  }
  if (!context.costs.has_enough_parallelism(rows, length)) {
    return std::ceil(Costs::partial_work / inner);
  }
  return std::nullopt;
}

/// For a reduction over all axes that reads a value that was computed for each row, such as a
/// softmax's sum, the number of leading axes that count those rows.
std::optional<std::size_t> row_axis_count(const Stage& stage, const LoopContext& context) {
  for (const Expr load : stage.axes.empty() ? stage.loads() : std::vector<Expr>()) {
    const auto moves = [&](const SymInt& axis) { return ir::depends_on(load->index, axis); };
    const auto row = std::ranges::find_if_not(stage.ordered, moves);
    const std::span leading(stage.ordered.begin(), row);
    if (context.storages[load->slot].place.kind != ir::Buffer::Kind::input &&
        row != stage.ordered.end() && std::none_of(row, stage.ordered.end(), moves) &&
        typical_points(leading) >= Costs::many_rows) {
      return leading.size();
    }
  }
  return std::nullopt;
}

/// Reduces each row first, which can then be done by the kernel that computes the row.
std::vector<Stage> split_by_rows(Stage stage, std::size_t row_axes, LoopContext& context) {
  const auto row = stage.ordered.begin() + static_cast<std::ptrdiff_t>(row_axes);
  const Shape sizes = extents_of({stage.ordered.begin(), row});
  const ir::BufferId partials =
      context.new_storage(ir::TensorType::contiguous(stage.value->dtype, sizes));
  Stage total = stage;
  total.ordered = context.new_index(sizes);
  total.value = context.element(partials, total.ordered);

  stage.axes.assign(stage.ordered.begin(), row);
  stage.ordered.erase(stage.ordered.begin(), row);
  stage.address = context.element(partials, stage.axes);
  std::vector<Stage> stages = shape_stage(std::move(total), context);
  stages.insert(stages.begin(), std::move(stage));
  return stages;
}

}  // namespace

std::vector<Stage> split_long_reduction(Stage stage, LoopContext& context) {
  if (stage.position && !stage.ordered.empty()) {
    const std::optional<std::int64_t> length = partial_length(stage, context);
    return split_into_partials(std::move(stage), length, context);
  }
  // Part of a product of floats may overflow where the running product does not.
  if (!is_reorderable(stage) ||
      (stage.reduction == ir::Reduction::prod && ir::is_floating(stage.value->dtype))) {
    return {std::move(stage)};
  }
  order_reduced_axes(stage);
  if (const auto row_axes = row_axis_count(stage, context)) {
    return split_by_rows(std::move(stage), *row_axes, context);
  }
  const std::optional<std::int64_t> length = partial_length(stage, context);
  return split_into_partials(std::move(stage), length, context);
}

}  // namespace frit::passes
