#include "passes/cpu_schedule.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "ir/dtypes.h"
#include "passes/coalesce.h"
#include "passes/estimates.h"
#include "passes/partition.h"
#include "passes/prefetch.h"
#include "passes/vector_plan.h"

namespace frit::passes {
namespace {

using ir::Block;
using ir::Expr;
using ir::Shape;
using ir::SymInt;

/// The most elements of a pointwise kernel in one item.
constexpr std::int64_t pointwise_tile = 8192;
/// A tile that is read by rows from one buffer and by columns from another. It is as high as a
/// cache line holds floats, and as long as the first-level cache can hold those lines.
constexpr std::int64_t transposed_tile_length = 256;
constexpr std::int64_t transposed_tile_height = 16;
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

void append(Block& block, Block more) {
  std::ranges::move(more, std::back_inserter(block));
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

bool is_float_sum(const ir::Accumulator& accumulator) {
  return accumulator.reduction == ir::Reduction::sum && ir::is_floating(accumulator.dtype);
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
    if (plan.across_rows) {
      vectorize_rows(schedule, *plan.across_rows);
    }
    return schedule;
  }

 private:
  /// An upper bound that holds for every tile.
  static SymInt longest(const SymInt& extent) {
    return ir::substitute(extent, [](const ir::Atom& variable) {
      return variable.kind == ir::Atom::Kind::axis ? std::optional<SymInt>(0) : std::nullopt;
    });
  }

  static SymInt row_cost(const Sweep& sweep, const std::optional<Vectorized>& vector) {
    const int instructions = 2 + instructions_in(sweep);
    const int each = std::max(instructions / (vector ? vector->lanes : 1), 1);
    return longest(ir::product(extents_of(sweep.all_axes()))) * each;
  }

  Block loops_of(Sweep sweep, const std::optional<Vectorized>& vector) {
    if (vector) {
      std::ranges::stable_partition(sweep.axes,
                                    [&](const SymInt& axis) { return axis != vector->axis; });
    }
    Block body = sweep.accumulators.empty() ? nested(sweep.ordered, vector, std::move(sweep.body))
                                            : reduction_loops(sweep, vector);
    append(body, std::move(sweep.after));
    return nested(sweep.axes, vector, std::move(body));
  }

  Block reduction_loops(Sweep& sweep, const std::optional<Vectorized>& vector) {
    const bool joins_lanes = vector && contains(sweep.ordered, vector->axis);
    for (ir::Accumulator& accumulator : sweep.accumulators) {
      if (accumulator.is_scan && accumulator.reduction <= ir::Reduction::prod &&
          ir::is_floating(accumulator.dtype)) {
        accumulator.dtype = DType::f64;
      } else if (joins_lanes && !accumulator.is_scan) {
        accumulator.lanes = vector->lanes;
        accumulator.unroll = vector->unroll;
      }
    }
    if (!sweep.accumulators[0].is_scan && std::ranges::any_of(sweep.accumulators, is_float_sum)) {
      std::int64_t chain = 1;
      for (std::size_t level = sweep.ordered.size(); level-- > 0;) {
        const std::int64_t step =
            vector && vector->axis == sweep.ordered[level] ? vector->step() : 1;
        const std::int64_t room = longest_chain / chain * step;
        const std::int64_t extent = ir::extent_of(sweep.ordered[level]).bounds().high;
        if (extent > room) {
          return blocked_sum(sweep, level, room, vector);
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
        flush.emplace_back(
            ir::Accumulate{context_.pool.total(accumulator.dtype, accumulator.id),
                           ir::cast(context_.pool.total(partial.dtype, partial.id), DType::f64)});
        accumulator = {.id = accumulator.id, .dtype = DType::f64};
      }
    }
    const SymInt axis = sweep.ordered[level];
    const Tiling tiling = tile_axis(axis, length, context_);
    ir::Rewriter rewrite(
        context_.pool, ir::replacing({{axis, tiling.whole}}), [&](ir::ExprNode& node) {
          if (node.kind == ir::ExprNode::Kind::total && partial_of.contains(node.slot)) {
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

  /// Another outer axis, along which some access that is strided along `axis` is contiguous.
  [[nodiscard]] std::optional<SymInt> transposed_axis(const Block& body, const SymInt& axis) const {
    for (const auto& values : {ir::expressions_in(body), ir::stores_in(body)}) {
      for (const Expr value : values) {
        const auto stride = ir::stride_of(value->index, axis);
        if (value->kind != ir::ExprNode::Kind::load || !stride || std::abs(typical(*stride)) < 16) {
          continue;
        }
        for (const SymInt& other : kernel_.outer) {
          if (ir::stride_of(value->index, other) == SymInt(1)) {
            return other;
          }
        }
      }
    }
    return std::nullopt;
  }

  /// Moves all but the tiles of a parallel axis into a loop around the body.
  void move_inside(Schedule& schedule, Vectorized vector, std::int64_t length) {
    const Tiling tiling = tile_axis(vector.axis, length, context_);
    const auto place = std::ranges::find(schedule.parallel, vector.axis);
    if (tiling.tile) {
      *place = *tiling.tile;
    } else {
      schedule.parallel.erase(place);
    }
    // Rows that run side by side interleave their scratch.
    const auto interleave = [&](ir::ExprNode& node) {
      if (node.kind == ir::ExprNode::Kind::load && node.slot == ir::scratch_buffer) {
        node.index = node.index * length + tiling.within;
      }
      return Expr();
    };
    ir::Rewriter rewrite(context_.pool, ir::replacing({{vector.axis, tiling.whole}}), interleave);
    vector.axis = tiling.within;
    schedule.body = nested({&tiling.within, 1}, vector, rewrite(schedule.body));
    schedule.scratch_bytes = schedule.scratch_bytes * length;
    schedule.item_cost = schedule.item_cost * longest(ir::extent_of(tiling.within));
  }

  void vectorize_rows(Schedule& schedule, const Vectorized& vector) {
    const bool has_loops = std::ranges::any_of(
        kernel_.sweeps, [](const Sweep& sweep) { return !sweep.all_axes().empty(); });
    if (has_loops) {
      move_inside(schedule, vector, vector.step());
    } else if (const auto across = transposed_axis(schedule.body, vector.axis)) {
      move_inside(schedule, vector, transposed_tile_length);
      move_inside(schedule, {*across}, transposed_tile_height);
    } else {
      move_inside(schedule, vector, pointwise_tile);
    }
  }

  Kernel kernel_;
  LoopContext& context_;
  std::uint32_t accumulator_count_ = 0;
};

}  // namespace

Schedule schedule_for_cpu(Kernel kernel, const ir::Target& target, LoopContext& context) {
  coalesce_axes(kernel, context);
  const VectorPlan plan = plan_vectors(kernel, target);
  add_prefetches(kernel, plan);
  Schedule schedule = Scheduler(std::move(kernel), context).run(plan);
  schedule.body = partition(schedule.parallel, std::move(schedule.body), context);
  return schedule;
}

}  // namespace frit::passes
