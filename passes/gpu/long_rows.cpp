#include "passes/gpu/long_rows.h"

#include <bit>
#include <cmath>

#include "passes/gpu/cost_model.h"
#include "passes/loops/estimates.h"
#include "passes/loops/ordered_parts.h"
#include "passes/loops/stage_axes.h"

namespace frit::passes::gpu {
namespace {

using Costs = GpuCostModel;
using ir::Reduction;
using ir::Shape;

}  // namespace

std::optional<std::int64_t> partial_length(const Stage& stage) {
  const double rows = typical_points(stage.axes);
  const double length = typical_points(stage.ordered);
  const Shape all = stage.all_axes();
  const bool is_by_columns = contains(stage.axes, all[order_by_loads(all, stage.value).back()]);
  // A block takes at least a warp's worth of columns.
  const double rows_in_block = is_by_columns ? std::min<double>(rows, Costs::narrowest_warp) : 1;
  if (Costs::has_enough_blocks(rows / rows_in_block / (is_by_columns ? 2 : 1),
                               length * rows_in_block)) {
    return std::nullopt;
  }
  const double points =
      std::max(rows * length / Costs::blocks_wanted, Costs::least_block_work) / rows_in_block;
  const double inner = length / typical_points({stage.ordered.data(), 1});
  return std::bit_ceil(static_cast<std::uint64_t>(std::min(std::ceil(points / inner), 0x1p40)));
}

std::vector<Stage> split_in_order(Stage stage, LoopContext& context) {
  // The product of a part could overflow where no running product does.
  const bool is_scan = stage.kind == Stage::Kind::scan && stage.reduction != Reduction::prod;
  const bool may_split = (is_scan || stage.position) && !stage.ordered.empty();
  const auto length = may_split ? partial_length(stage) : std::nullopt;
  return split_into_ordered_parts(std::move(stage), length, context);
}

}  // namespace frit::passes::gpu
