#include "passes/cpu/short_axes.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ir/program/accesses.h"
#include "passes/cpu/cost_model.h"
#include "passes/loops/coalesce.h"
#include "passes/loops/estimates.h"
#include "passes/lowering/sorting_network.h"

namespace frit::passes {
namespace {

using ir::Expr;
using ir::Shape;
using ir::SymInt;

/// Whether some access is contiguous along `axis`, and so strided along the longest of the others.
bool is_interleaved(const SymInt& axis, const Shape& outer, const Sweep& sweep) {
  Shape others = sweep.all_axes();
  others.insert(others.end(), outer.begin(), outer.end());
  const SymInt longest =
      std::ranges::max(others, {}, [](const SymInt& each) { return typical_points({&each, 1}); });
  return typical_points({&longest, 1}) > ir::widest_shuffled_stride &&
         std::ranges::any_of(ir::accesses_in(sweep.body), [&](Expr access) {
           return ir::stride_of(access->index, axis) == SymInt(1) &&
                  ir::depends_on(access->index, longest);
         });
}

/// Whether each point of the axis picks its own value from among many that are computed together,
/// as those of a sorting network are. Unrolling then shares that work, and makes the choices.
bool picks_from_shared_work(const SymInt& axis, std::span<const Sweep> sweeps) {
  const std::int64_t points = ir::extent_of(axis).constant();
  std::unordered_set<int> varying;
  std::int64_t shared = 0;
  std::int64_t choices = 0;
  for (const Sweep& sweep : sweeps) {
    if (has_extent_along(sweep, axis)) {
      return false;
    }
    for (const Expr value : ir::expressions_in(sweep.body)) {
      const auto is_varying = [&](Expr operand) { return varying.contains(operand->id); };
      if (ir::depends_on(value->index, axis) || std::ranges::any_of(value->operands, is_varying)) {
        varying.insert(value->id);
      } else {
        shared += value->kind == ir::ExprNode::Kind::apply ? 1 : 0;
      }
      const bool is_choice =
          value->kind == ir::ExprNode::Kind::nonnegative && (value->index + axis).is_constant();
      choices += is_choice ? 1 : 0;
    }
  }
  const std::int64_t own = std::ssize(varying) - (2 * choices);
  return choices >= points - 1 && shared > own &&
         own * points <= CpuCostModel::most_unrolled_expressions;
}

bool is_worth_unrolling(const SymInt& axis, const Shape& outer, std::span<const Sweep> sweeps) {
  const SymInt& extent = ir::extent_of(axis);
  if (!extent.is_constant() || extent.constant() < 2 || extent.constant() > longest_network_row) {
    return false;
  }
  if (picks_from_shared_work(axis, sweeps)) {
    return true;
  }
  if (extent.constant() > ir::widest_shuffled_stride) {
    return false;
  }
  std::int64_t size = 0;
  bool helps = false;
  for (const Sweep& sweep : sweeps) {
    if (has_extent_along(sweep, axis)) {
      return false;
    }
    size +=
        std::ssize(ir::expressions_in(sweep.body)) + std::ssize(ir::expressions_in(sweep.after));
    helps = helps || is_interleaved(axis, outer, sweep);
  }
  return helps && size * extent.constant() <= CpuCostModel::most_unrolled_expressions;
}

class Unroller {
 public:
  Unroller(Kernel& kernel, LoopContext& context) : kernel_(kernel), context_(context) {
    for (const Sweep& sweep : kernel.sweeps) {
      accumulator_count_ += sweep.accumulators.size();
    }
  }

  bool run() {
    const bool had_outer = unroll_among(kernel_.outer, kernel_.sweeps, true);
    bool had_inner = false;
    for (Sweep& sweep : kernel_.sweeps) {
      had_inner = unroll_last_summed_axis(sweep) || had_inner;
      if (unroll_among(sweep.axes, {&sweep, 1}, false)) {
        had_inner = true;
        // Only a loop keeps this sweep's stores ahead of the next one's loads.
        if (sweep.axes.empty() && kernel_.sweeps.size() > 1) {
          sweep.axes.push_back(context_.new_axis(1));
        }
      }
    }
    return had_outer || had_inner;
  }

 private:
  /// The terms along a short axis, such as the two nibbles of a byte, are added to each other
  /// first.
  bool unroll_last_summed_axis(Sweep& sweep) {
    const auto is_sum = [](const ir::Accumulator& accumulator) {
      return accumulator.reduction == ir::Reduction::sum && !accumulator.is_scan;
    };
    const auto accumulates = [](const ir::Statement& statement) {
      return std::holds_alternative<ir::Accumulate>(statement);
    };
    // Unrolling helps if it lets the axis before fill the vectors.
    if (sweep.ordered.size() < 2 || !std::ranges::all_of(sweep.accumulators, is_sum) ||
        !std::ranges::all_of(sweep.body, accumulates) ||
        !is_worth_unrolling(sweep.ordered.back(), {}, {&sweep, 1})) {
      return false;
    }
    const SymInt axis = sweep.ordered.back();
    sweep.ordered.pop_back();
    for (ir::Statement& statement : sweep.body) {
      Expr& value = std::get<ir::Accumulate>(statement).value;
      Expr total;
      for (std::int64_t point = 0; point < ir::extent_of(axis).constant(); ++point) {
        const Expr term = ir::Rewriter(context_.pool, ir::replacing({{axis, point}}))(value);
        total = total ? ir::apply(ir::Primitive::add, {total, term}) : term;
      }
      value = total;
    }
    return true;
  }

  bool unroll_among(Shape& axes, std::span<Sweep> sweeps, bool is_outer) {
    const auto axis = std::ranges::find_if(
        axes, [&](const SymInt& each) { return is_worth_unrolling(each, kernel_.outer, sweeps); });
    if (axis == axes.end()) {
      return false;
    }
    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): the list is about to change.
    const SymInt unrolled = *axis;
    const std::vector<Sweep> originals(sweeps.begin(), sweeps.end());
    for (Sweep& sweep : sweeps) {
      sweep = {.axes = sweep.axes, .ordered = sweep.ordered};
    }

    const std::int64_t count = ir::extent_of(unrolled).constant();
    for (std::int64_t point = 0; point < count; ++point) {
      // Each point of an outer axis is a row, with scratch of its own.
      add_copy(originals, sweeps, {unrolled, point}, is_outer ? kernel_.scratch_bytes * point : 0);
    }
    kernel_.scratch_bytes = kernel_.scratch_bytes * (is_outer ? count : 1);
    std::erase(axes, unrolled);
    return true;
  }

  void add_copy(std::span<const Sweep> originals, std::span<Sweep> sweeps,
                const std::pair<SymInt, SymInt>& point, const SymInt& scratch_start) {
    std::unordered_map<std::uint32_t, std::uint32_t> renumbered;
    ir::Rewriter rewrite(context_.pool, ir::replacing({point}), [&](ir::ExprNode& node) {
      if (node.kind == ir::ExprNode::Kind::accumulator && renumbered.contains(node.slot)) {
        node.slot = renumbered.at(node.slot);
      } else if (node.kind == ir::ExprNode::Kind::load && node.slot == ir::scratch_buffer) {
        node.index = node.index + ir::floor_div(scratch_start, size_of(node.dtype));
      }
      return Expr();
    });
    for (std::size_t index = 0; index < sweeps.size(); ++index) {
      Sweep& sweep = sweeps[index];
      for (ir::Accumulator accumulator : originals[index].accumulators) {
        if (point.second != 0) {
          accumulator.id = renumbered[accumulator.id] = accumulator_count_++;
        }
        sweep.accumulators.push_back(accumulator);
      }
      ir::append(sweep.body, rewrite(originals[index].body));
      ir::append(sweep.after, rewrite(originals[index].after));
    }
  }

  Kernel& kernel_;
  LoopContext& context_;
  std::uint32_t accumulator_count_ = 0;
};

}  // namespace

void unroll_short_axes(Kernel& kernel, LoopContext& context) {
  if (Unroller(kernel, context).run()) {
    coalesce_axes(kernel, context);
  }
}

}  // namespace frit::passes
