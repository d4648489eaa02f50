#include "passes/cpu/schedule.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include "ir/base/dtypes.h"
#include "ir/program/accesses.h"
#include "ir/sizes/guards.h"
#include "passes/cpu/cost_model.h"
#include "passes/cpu/partition.h"
#include "passes/cpu/prefetch.h"
#include "passes/cpu/short_axes.h"
#include "passes/cpu/transposes.h"
#include "passes/cpu/vector_plan.h"
#include "passes/loops/coalesce.h"
#include "passes/loops/estimates.h"

namespace frit::passes {
namespace {

using Costs = CpuCostModel;
using ir::Block;
using ir::Expr;
using ir::Shape;
using ir::SymInt;

/// The most additions into one floating accumulator before it is emptied into an f64 one. This is
/// what bounds the error of a long sum.
constexpr std::int64_t longest_chain = 256;

/// axis = tile * length + within
struct Tiling {
  std::optional<SymInt> tile;
  SymInt within;
  SymInt whole;
};

Tiling tile_axis(const SymInt& axis, std::int64_t length, LoopContext& context) {
  const SymInt& extent = ir::extent_of(axis);
  if (extent.bounds().high <= length) {
    return {std::nullopt, axis, axis};
  }
  const SymInt tile = context.new_axis(ir::ceil_div(extent, length));
  const SymInt within = context.new_axis(ir::min(length, extent - tile * length));
  return {tile, within, tile * length + within};
}

/// Replaces the axis in the list by that of its tiles, or removes it if there is only one.
void keep_tiles(Shape& axes, const SymInt& axis, const Tiling& tiling) {
  const auto place = std::ranges::find(axes, axis);
  if (tiling.tile) {
    *place = *tiling.tile;
  } else {
    axes.erase(place);
  }
}

Block nested(std::span<const SymInt> axes, const std::optional<Vectorized>& vector, Block body) {
  for (const SymInt& axis : std::views::reverse(axes)) {
    ir::Loop loop{.axis = axis, .body = std::move(body)};
    if (vector && vector->axis == axis) {
      loop.lanes = vector->lanes;
      loop.unroll = vector->unroll;
    }
    body = {std::move(loop)};
  }
  return body;
}

/// One of `axes` along which some access that is strided along `axis` is contiguous.
std::optional<SymInt> transposed_axis(const Block& body, const SymInt& axis, const Shape& axes) {
  for (const Expr access : ir::accesses_in(body)) {
    const auto stride = ir::stride_of(access->index, axis);
    if (!stride || std::abs(typical(*stride)) <= ir::widest_shuffled_stride) {
      continue;
    }
    for (const SymInt& other : axes) {
      if (ir::stride_of(access->index, other) == SymInt(1)) {
        return other;
      }
    }
  }
  return std::nullopt;
}

/// A tile that takes one cache line from each column of its source leaves the other buffers few
/// enough rows for the hardware to prefetch. But the columns' lines must then stay in the cache for
/// the next tiles, which they do not if their addresses crowd into a few sets.
std::int64_t rows_in_transposed_tile(const Block& body, const SymInt& along, const SymInt& down) {
  const auto is_transposed = [&](Expr access) {
    return ir::stride_of(access->index, down) == SymInt(1) && ir::depends_on(access->index, along);
  };
  if (std::ranges::any_of(ir::stores_in(body), is_transposed)) {
    return Costs::transposed_tile_side;
  }
  std::int64_t rows = Costs::fewest_transposed_rows;
  for (const Expr load : ir::accesses_in(body)) {
    if (!is_transposed(load)) {
      continue;
    }
    const auto size = static_cast<std::int64_t>(size_of(load->dtype));
    const double stride = typical(ir::stride_of(load->index, along).value_or(0) * size);
    const bool is_crowded = std::fmod(stride, Costs::crowded_stride_bytes) == 0;
    rows =
        std::max(rows, is_crowded ? Costs::transposed_tile_side : Costs::cache_line_bytes / size);
  }
  return rows;
}

bool is_float_sum(const ir::Accumulator& accumulator) {
  return accumulator.reduction == ir::Reduction::sum && ir::is_floating(accumulator.dtype);
}

/// It keeps no partial results, as those might overflow where the running product does not.
bool is_float_product(const ir::Accumulator& accumulator) {
  return accumulator.reduction == ir::Reduction::prod && ir::is_floating(accumulator.dtype);
}

class Scheduler {
 public:
  Scheduler(Kernel kernel, LoopContext& context) : kernel_(std::move(kernel)), context_(context) {
    for (const Sweep& sweep : kernel_.sweeps) {
      accumulator_count_ += sweep.accumulators.size();
    }
  }

  Schedule run(const VectorPlan& plan) {
    Schedule schedule{.parallel = kernel_.outer, .scratch_bytes = kernel_.scratch_bytes};
    for (std::size_t index = 0; index < kernel_.sweeps.size(); ++index) {
      const auto& vector = plan.across_rows ? plan.across_rows : plan.within_sweeps[index];
      schedule.item_cost = schedule.item_cost + row_cost(kernel_.sweeps[index], vector);
      append(schedule.body, loops_of(kernel_.sweeps[index], plan.within_sweeps[index]));
    }
    if (plan.sliding_axis) {
      move_inside(schedule, {*plan.sliding_axis}, Costs::stencil_tile);
      move_inside(schedule, plan.across_rows.value(), Costs::pointwise_tile);
    } else if (plan.across_rows) {
      vectorize_rows(schedule, *plan.across_rows);
    }
    if (plan.sharing_axis) {
      move_inside(schedule, {*plan.sharing_axis}, Costs::rows_sharing_tile);
    }
    return schedule;
  }

 private:
  /// The extent in the first tile, which no other tile's exceeds.
  static SymInt longest(const SymInt& extent) {
    return ir::substitute(extent, [](const ir::Atom& variable) {
      return variable.kind == ir::Atom::Kind::axis ? std::optional<SymInt>(0) : std::nullopt;
    });
  }

  /// The iterations of a sweep. A segment counts as being of average length.
  [[nodiscard]] SymInt points_of(const Sweep& sweep) const {
    const auto average = [&](const ir::Atom& variable) -> std::optional<SymInt> {
      if (variable.kind != ir::Atom::Kind::indirect) {
        return std::nullopt;
      }
      Shape segments = ir::joined(kernel_.outer, sweep.axes);
      std::erase_if(segments, [&](const SymInt& axis) { return !has_extent_along(sweep, axis); });
      return ir::ceil_div(variable.left, ir::max(ir::product(extents_of(segments)), 1));
    };
    return longest(ir::substitute(ir::product(extents_of(sweep.all_axes())), average));
  }

  [[nodiscard]] SymInt row_cost(const Sweep& sweep, const std::optional<Vectorized>& vector) const {
    const int instructions = Costs::cost_of_iteration + instructions_in(sweep);
    const int each = std::max(instructions / (vector ? vector->lanes : 1), 1);
    return points_of(sweep) * each;
  }

  /// Tiles one of a sweep's axes, moves the axis within a tile innermost, and returns that.
  SymInt tile_sweep(Sweep& sweep, const SymInt& axis, std::int64_t length) {
    const Tiling tiling = tile_axis(axis, length, context_);
    keep_tiles(sweep.axes, axis, tiling);
    sweep.axes.push_back(tiling.within);
    sweep.body = ir::Rewriter(context_.pool, ir::replacing({{axis, tiling.whole}}))(sweep.body);
    return tiling.within;
  }

  Block loops_of(Sweep sweep, std::optional<Vectorized> vector) {
    if (vector) {
      std::ranges::stable_partition(sweep.axes,
                                    [&](const SymInt& axis) { return axis != vector->axis; });
    }
    if (vector && sweep.ordered.empty() && sweep.after.empty()) {
      const auto across = transposed_axis(sweep.body, vector->axis, sweep.axes);
      if (across && !has_extent_along(sweep, *across)) {
        tile_sweep(sweep, *across, Costs::transposed_tile_side);
        vector->axis = tile_sweep(sweep, vector->axis, Costs::transposed_tile_side);
      }
    }
    Block body = sweep.accumulators.empty() ? nested(sweep.ordered, vector, std::move(sweep.body))
                                            : reduction_loops(sweep, vector);
    append(body, std::move(sweep.after));
    return nested(sweep.axes, vector, std::move(body));
  }

  /// Guards that an arg-reduction's positions fit 32 bits, which fill half as many registers.
  void bound_positions(Sweep& sweep, std::optional<Vectorized>& vector) {
    constexpr std::int64_t most = INT32_MAX - 1;
    const SymInt axis = sweep.ordered.empty() ? 0 : sweep.ordered.back();
    if (axis == 0 || ir::extent_of(axis).bounds().high <= most ||
        std::ranges::none_of(sweep.accumulators, ir::finds_position, &ir::Accumulator::reduction) ||
        longest(ir::extent_of(axis)) != ir::extent_of(axis) ||
        !ir::guard_at_most(ir::extent_of(axis), most)) {
      return;
    }
    sweep.ordered.back() = context_.new_axis(ir::min(ir::extent_of(axis), most));
    sweep.body =
        ir::Rewriter(context_.pool, ir::replacing({{axis, sweep.ordered.back()}}))(sweep.body);
    if (vector && vector->axis == axis) {
      vector->axis = sweep.ordered.back();
    }
  }

  Block reduction_loops(Sweep& sweep, std::optional<Vectorized> vector) {
    bound_positions(sweep, vector);
    const bool joins_lanes = vector && contains(sweep.ordered, vector->axis);
    for (ir::Accumulator& accumulator : sweep.accumulators) {
      if (accumulator.is_scan && accumulator.reduction <= ir::Reduction::prod &&
          ir::is_floating(accumulator.dtype)) {
        accumulator.dtype = DType::f64;
      } else if (joins_lanes && !accumulator.is_scan && !is_float_product(accumulator)) {
        accumulator.lanes = vector->lanes;
        accumulator.unroll = vector->unroll;
      }
    }
    if (!sweep.accumulators[0].is_scan && std::ranges::any_of(sweep.accumulators, is_float_sum)) {
      std::int64_t chain = 1;
      for (std::size_t level = sweep.ordered.size(); level-- > 0;) {
        const std::int64_t step =
            vector && vector->axis == sweep.ordered[level] ? vector->step() : 1;
        const std::int64_t most = longest_chain / chain * step;
        const std::int64_t extent = ir::extent_of(sweep.ordered[level]).bounds().high;
        if (extent > most) {
          return blocked_sum(sweep, level, most, vector);
        }
        chain *= std::max<std::int64_t>((extent + step - 1) / step, 1);
      }
    }
    return {ir::Reduce{sweep.accumulators, nested(sweep.ordered, vector, std::move(sweep.body))}};
  }

  /// Sums blocks of `length` along ordered axis `level`, and adds up the blocks in f64.
  Block blocked_sum(Sweep& sweep, std::size_t level, std::int64_t length,
                    std::optional<Vectorized> vector) {
    std::vector<ir::Accumulator> partials;
    std::map<std::uint32_t, std::uint32_t> partial_of;
    Block flush;
    for (ir::Accumulator& accumulator : sweep.accumulators) {
      if (is_float_sum(accumulator)) {
        ir::Accumulator& partial = partials.emplace_back(accumulator);
        partial.id = partial_of[accumulator.id] = accumulator_count_++;
        flush.emplace_back(ir::Accumulate{
            context_.pool.accumulator(accumulator.dtype, accumulator.id),
            ir::cast(context_.pool.accumulator(partial.dtype, partial.id), DType::f64)});
        accumulator = {.id = accumulator.id, .dtype = DType::f64};
      }
    }
    const SymInt axis = sweep.ordered[level];
    const Tiling tiling = tile_axis(axis, length, context_);
    ir::Rewriter rewrite(
        context_.pool, ir::replacing({{axis, tiling.whole}}), [&](ir::ExprNode& node) {
          if (node.kind == ir::ExprNode::Kind::accumulator && partial_of.contains(node.slot)) {
            node.slot = partial_of.at(node.slot);
          }
          return Expr();
        });
    if (vector && vector->axis == axis) {
      vector->axis = tiling.within;
    }
    const auto split = sweep.ordered.begin() + static_cast<std::ptrdiff_t>(level);
    Shape inner(split, sweep.ordered.end());
    inner[0] = tiling.within;
    Shape outer(sweep.ordered.begin(), split);
    outer.push_back(tiling.tile.value_or(0));
    Block block{ir::Reduce{partials, nested(inner, vector, rewrite(sweep.body))}};
    append(block, std::move(flush));
    return {ir::Reduce{sweep.accumulators, nested(outer, std::nullopt, std::move(block))}};
  }

  /// Tiles a parallel axis. The tiles stay parallel, and the axis within a tile, which is returned,
  /// becomes a loop around the body.
  SymInt move_inside(Schedule& schedule, Vectorized vector, std::int64_t length) {
    const Tiling tiling = tile_axis(vector.axis, length, context_);
    keep_tiles(schedule.parallel, vector.axis, tiling);
    // Moving to the next item is cheap only along the last parallel axis. So an axis that is likely
    // to have a single tile goes first.
    if (tiling.tile && typical(ir::extent_of(*tiling.tile)) <= 1) {
      std::ranges::stable_partition(schedule.parallel,
                                    [&](const SymInt& axis) { return axis == tiling.tile; });
    }
    // Rows that run side by side interleave their scratch.
    const bool is_side_by_side = vector.lanes > 1;
    const auto interleave = [&](ir::ExprNode& node) {
      if (is_side_by_side && node.kind == ir::ExprNode::Kind::load &&
          node.slot == ir::scratch_buffer) {
        node.index = node.index * length + tiling.within;
      }
      return Expr();
    };
    ir::Rewriter rewrite(context_.pool, ir::replacing({{vector.axis, tiling.whole}}), interleave);
    vector.axis = tiling.within;
    schedule.body = nested({&tiling.within, 1}, vector, rewrite(schedule.body));
    schedule.scratch_bytes = schedule.scratch_bytes * (is_side_by_side ? length : 1);
    schedule.item_cost = schedule.item_cost * longest(ir::extent_of(tiling.within));
    return tiling.within;
  }

  void vectorize_rows(Schedule& schedule, const Vectorized& vector) {
    const bool has_loops = std::ranges::any_of(
        kernel_.sweeps, [](const Sweep& sweep) { return !sweep.all_axes().empty(); });
    if (has_loops) {
      move_inside(schedule, vector, vector.step());
    } else if (const auto across = transposed_axis(schedule.body, vector.axis, kernel_.outer)) {
      const double bytes =
          typical_points(kernel_.outer) * widest_element_bytes(ir::accesses_in(schedule.body));
      const Costs costs(context_.target);
      // Memory is too slow to give a line or two at a time.
      const bool outgrows_caches = bytes >= costs.streamed_buffer_bytes;
      const std::int64_t rows = outgrows_caches
                                    ? Costs::transposed_tile_side
                                    : rows_in_transposed_tile(schedule.body, vector.axis, *across);
      const SymInt along = move_inside(schedule, vector, Costs::transposed_tile_side);
      const SymInt down = move_inside(schedule, {*across}, rows);
      if (rows == Costs::transposed_tile_side && bytes > costs.cached_transpose_bytes) {
        Block& tile = std::get<ir::Loop>(std::get<ir::Loop>(schedule.body[0]).body[0]).body;
        tile = with_next_tile_prefetched(std::move(tile), down, along, Costs::transposed_tile_side);
      }
    } else {
      move_inside(schedule, vector, Costs::pointwise_tile);
    }
  }

  Kernel kernel_;
  LoopContext& context_;
  std::uint32_t accumulator_count_ = 0;
};

}  // namespace

Schedule schedule_for_cpu(Kernel kernel, const ir::Target& target, LoopContext& context) {
  coalesce_axes(kernel, context);
  unroll_short_axes(kernel, context);
  const VectorPlan plan = plan_vectors(kernel, target);
  add_prefetches(kernel, plan, context);
  Schedule schedule = Scheduler(std::move(kernel), context).run(plan);
  schedule.body = partition(schedule.parallel, std::move(schedule.body), context);
  tile_transposes(schedule, context);
  return schedule;
}

}  // namespace frit::passes
