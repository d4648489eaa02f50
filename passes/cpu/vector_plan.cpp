#include "passes/cpu/vector_plan.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>
#include <unordered_set>

#include "ir/base/dtypes.h"
#include "ir/program/accesses.h"
#include "passes/cpu/cost_model.h"
#include "passes/loops/coalesce.h"
#include "passes/loops/estimates.h"

namespace frit::passes {
namespace {

using Costs = CpuCostModel;
using ir::Expr;
using ir::Shape;
using ir::SymInt;
using Kind = ir::ExprNode::Kind;

/// Roughly the instructions that one vector of the expression takes, its operands aside.
int cost_of(Expr value) {
  if (value->kind == Kind::apply) {
    return ir::info_of(value->primitive).cost;
  }
  return value->kind == Kind::constant || value->kind == Kind::accumulator ? 0 : 1;
}

/// A block's expressions and the addresses that it stores to.
struct Work {
  std::vector<Expr> values;
  std::vector<Expr> stores;
  /// The addresses that are read as well, to be combined with a value.
  std::vector<Expr> combined;

  explicit Work(const ir::Block& block)
      : values(ir::expressions_in(block)), stores(ir::stores_in(block)) {
    for (const ir::Statement& statement : block) {
      if (const auto* store = std::get_if<ir::Store>(&statement); store && store->combine) {
        combined.push_back(store->address);
      }
    }
  }

  /// The numbers of the expressions that change along the axis. If each lane has a row of its
  /// own, so do accumulators and scratch.
  [[nodiscard]] std::unordered_set<int> varying(const SymInt& axis, bool is_across_rows) const {
    std::unordered_set<int> ids;
    for (const Expr value : values) {
      const bool is_row_state = value->kind == Kind::accumulator ||
                                (value->kind == Kind::load && value->slot == ir::scratch_buffer);
      if (ir::depends_on(value->index, axis) || (is_across_rows && is_row_state) ||
          std::ranges::any_of(value->operands,
                              [&](Expr operand) { return ids.contains(operand->id); })) {
        ids.insert(value->id);
      }
    }
    return ids;
  }
};

/// A choice of vector axis, for one sweep.
struct Candidate {
  SymInt axis;
  int lanes = 1;
  bool is_outer = false;
  std::optional<SymInt> sharing_axis;
};

/// Whether a row is short enough for tile_transposes, and the access runs along it.
bool runs_along_short_row(Expr access, const Shape& row) {
  return row.size() == 1 && ir::extent_of(row[0]).bounds().high <= Costs::longest_transposed_row &&
         ir::is_true(access->operands[0]) && ir::stride_of(access->index, row[0]) == SymInt(1);
}

double access_cost(Expr access, const Candidate& candidate, const Shape& row,
                   const std::unordered_set<int>& varying) {
  if (candidate.is_outer && access->slot == ir::scratch_buffer) {
    return 1;
  }
  const auto stride = interior_stride(access->index, candidate.axis);
  const bool is_indirect = std::any_of(access->operands.begin() + 1, access->operands.end(),
                                       [&](Expr index) { return varying.contains(index->id); });
  if (!stride || is_indirect) {
    return Costs::cost_of_gathered_lane * candidate.lanes;
  }
  if (*stride == 0 || *stride == 1 || *stride == -1) {
    return 1;
  }
  if (stride->is_constant() && std::abs(stride->constant()) <= ir::widest_shuffled_stride) {
    return 1.0 + static_cast<double>(std::abs(stride->constant()));
  }
  if (candidate.is_outer && runs_along_short_row(access, row)) {
    const bool is_shared =
        candidate.sharing_axis && !ir::depends_on(access->index, *candidate.sharing_axis);
    return is_shared ? Costs::cost_of_shared_tile : Costs::cost_of_transposing(candidate.lanes);
  }
  // Lanes that are far apart each need a cache line, where an index often stays close by.
  const bool is_far = std::abs(typical(*stride)) >= Costs::far_stride;
  return (is_far ? Costs::cost_of_far_lane : Costs::cost_of_strided_lane) * candidate.lanes;
}

/// The cost of one vector iteration. What does not change in the innermost loop is left out.
double iteration_cost(const Work& work, const Candidate& candidate, const Shape& axes,
                      const SymInt& innermost) {
  const auto varying = work.varying(candidate.axis, candidate.is_outer);
  const auto repeated = innermost == candidate.axis ? varying : work.varying(innermost, false);
  double cost = 1;
  for (const Expr value : work.values) {
    if (repeated.contains(value->id)) {
      cost +=
          value->kind == Kind::load ? access_cost(value, candidate, axes, varying) : cost_of(value);
    }
  }
  for (const Expr address : work.stores) {
    cost += Costs::store_weight * access_cost(address, candidate, axes, varying);
  }
  for (const Expr address : work.combined) {
    cost += access_cost(address, candidate, axes, varying);
  }
  return cost;
}

/// The cost of the sweep for one row.
double sweep_cost(const Sweep& sweep, const Candidate& candidate, double join_cost) {
  const double extent = typical_points({&candidate.axis, 1});
  const double vectors = std::ceil(extent / candidate.lanes);
  const double masks = ir::stores_in(sweep.body).empty() ? 1 : Costs::cost_of_masked_store;
  const double tail = std::fmod(extent, candidate.lanes) != 0 ? masks : 0;
  const auto cost = [&](const ir::Block& block, const Shape& axes) {
    const bool is_vector_last = !candidate.is_outer && contains(sweep.axes, candidate.axis) &&
                                axes.size() == sweep.axes.size();
    const SymInt& innermost = axes.empty() || is_vector_last ? candidate.axis : axes.back();
    const double each = iteration_cost(Work(block), candidate, axes, innermost);
    return typical_points(axes) / extent * ((vectors * each) + tail);
  };
  const double body = cost(sweep.body, sweep.all_axes());
  if (!contains(sweep.ordered, candidate.axis)) {
    return body + (sweep.after.empty() ? 0 : cost(sweep.after, sweep.axes));
  }
  double joins = 0;
  for (const ir::Accumulator& accumulator : sweep.accumulators) {
    joins +=
        ir::finds_position(accumulator.reduction) ? Costs::cost_of_joining_positions : join_cost;
  }
  return body + (typical_points(sweep.axes) * joins);
}

double scalar_cost(const Sweep& sweep) {
  double each = Costs::cost_of_iteration + instructions_in(sweep);
  // A scatter tests whether its base is empty, but not in its loop.
  if (sweep.accumulators.empty() && !sweep.ordered.empty()) {
    for (const Expr address : ir::stores_in(sweep.body)) {
      const std::vector<Expr> test = ir::reachable({address->operands.data(), 1});
      each -= std::transform_reduce(test.begin(), test.end(), 0, std::plus(), cost_of);
    }
  }
  return each * typical_points(sweep.all_axes());
}

/// One register of the narrowest dtype from 32 bits up, so that mixed widths share their masks.
/// Narrower dtypes get more lanes only when they are alone. What all lanes share does not count.
int lanes_for(std::span<const Sweep> sweeps, const SymInt& axis, bool is_outer,
              const ir::Target& target) {
  std::size_t widest = 1;
  bool has_32_bits = false;
  for (const Sweep& sweep : sweeps) {
    const Work work(sweep.body);
    const auto varying = work.varying(axis, is_outer);
    for (const Expr value : work.values) {
      if (varying.contains(value->id)) {
        widest = std::max(widest, size_of(value->dtype));
        has_32_bits = has_32_bits || size_of(value->dtype) == 4;
      }
    }
    for (const Expr address : work.stores) {
      widest = std::max(widest, size_of(address->dtype));
    }
    for (const ir::Accumulator& accumulator : sweep.accumulators) {
      widest = std::max(widest, size_of(accumulator.dtype));
    }
  }
  return target.vector_bytes / static_cast<int>(has_32_bits ? 4 : widest);
}

/// The instructions on the longest chain of the sweep's body, each of which waits for the last.
int longest_chain_in(const Sweep& sweep) {
  std::unordered_map<int, int> chains;
  int longest = 0;
  for (const Expr value : ir::expressions_in(sweep.body)) {
    int before = 0;
    for (const Expr operand : value->operands) {
      before = std::max(before, chains[operand->id]);
    }
    longest = std::max(longest, chains[value->id] = before + cost_of(value));
  }
  return longest;
}

/// Independent vectors hide the latency of accumulators and polynomials, until registers run out.
/// A body with short chains of its own to overlap needs fewer, and has fewer registers to spare.
int unroll_for(const Sweep& sweep, int lanes, const ir::Target& target) {
  int held = 0;
  for (const ir::Accumulator& accumulator : sweep.accumulators) {
    const int bytes =
        accumulator.is_scan ? 0 : static_cast<int>(size_of(accumulator.dtype)) * lanes;
    held += std::max(bytes / target.vector_bytes, 1) *
            (ir::finds_position(accumulator.reduction) ? 2 : 1);
  }
  const int instructions = instructions_in(sweep);
  const int chain = longest_chain_in(sweep);
  const bool has_many_streams =
      sweep.accumulators.empty() &&
      static_cast<double>(ir::accesses_in(sweep.body).size()) >
          Costs::share_of_registers_for_streams * target.vector_registers();
  const bool has_many_chains =
      instructions > Costs::largest_narrow_body && instructions >= Costs::wide_body_ratio * chain;
  const bool is_wide =
      chain <= Costs::longest_chain_in_wide_body && (has_many_streams || has_many_chains);
  if (instructions > (is_wide ? Costs::largest_unrolled_wide_body : Costs::largest_unrolled_body)) {
    return 1;
  }
  const bool is_large = is_wide || instructions > Costs::largest_fully_unrolled_body;
  int unroll = Costs::usual_unroll / (is_large ? 2 : 1);
  const double registers = Costs::share_of_registers_for_accumulators * target.vector_registers();
  while (unroll > 1 && held * unroll > registers) {
    unroll /= 2;
  }
  return unroll;
}

/// Whether it only adds up rows of f32 that come from data, as a bag of embeddings does. Each row
/// is likely to miss the cache, so it pays to take more of it at once, and the registers allow
/// that.
bool sums_chosen_rows(std::span<const Sweep> sweeps, const SymInt& axis) {
  const Sweep& sweep = sweeps.front();
  const auto is_chosen_row = [&](Expr access) {
    return access->operands.size() > 1 && ir::stride_of(access->index, axis) == SymInt(1);
  };
  return sweep.accumulators.size() == 1 && !sweep.accumulators[0].is_scan &&
         sweep.accumulators[0].reduction == ir::Reduction::sum &&
         sweep.accumulators[0].dtype == DType::f32 &&
         std::ranges::any_of(ir::accesses_in(sweep.body), is_chosen_row);
}

Vectorized with_unroll(std::span<const Sweep> sweeps, const Candidate& candidate,
                       const ir::Target& target) {
  Vectorized vector{candidate.axis, candidate.lanes, Costs::usual_unroll};
  for (const Sweep& sweep : sweeps) {
    // Such accesses overlap each other already.
    const bool is_lane_by_lane =
        sweep.accumulators.empty() &&
        ir::lane_by_lane_accesses(sweep.body, candidate.axis) >= ir::many_lane_by_lane_accesses;
    vector.unroll =
        is_lane_by_lane ? 1 : std::min(vector.unroll, unroll_for(sweep, candidate.lanes, target));
  }
  if (candidate.is_outer && vector.unroll == Costs::usual_unroll &&
      typical_points({&candidate.axis, 1}) >= 2 * vector.step() &&
      sums_chosen_rows(sweeps, candidate.axis)) {
    vector.unroll *= 2;
  }
  return vector;
}

/// Lanes share their inner loops, so no inner extent may depend on the vector axis.
Shape with_shared_loops(Shape axes, std::span<const Sweep> sweeps) {
  for (const Sweep& sweep : sweeps) {
    std::erase_if(axes, [&](const SymInt& axis) {
      return ir::extent_of(axis) == 1 || has_extent_along(sweep, axis);
    });
  }
  return axes;
}

/// Another outer axis along which a load that vectors along `axis` would transpose does not move.
std::optional<SymInt> sharing_axis_for(const Kernel& kernel, const SymInt& axis) {
  for (const Sweep& sweep : kernel.sweeps) {
    for (const Expr access : ir::accesses_in(sweep.body)) {
      const double stride = typical(ir::stride_of(access->index, axis).value_or(0));
      if (std::abs(stride) <= ir::widest_shuffled_stride || access->operands.size() > 1 ||
          !runs_along_short_row(access, sweep.all_axes())) {
        continue;
      }
      for (const SymInt& other : with_shared_loops(kernel.outer, kernel.sweeps)) {
        if (!ir::depends_on(access->index, other) &&
            typical_points({&other, 1}) >= Costs::fewest_sharing_rows) {
          return other;
        }
      }
    }
  }
  return std::nullopt;
}

/// Whether many vectors of weights stay the same while as many others slide along the axis, as in a
/// depthwise convolution whose channels fill the lanes.
bool slides_along(const Sweep& sweep, const SymInt& axis, const SymInt& vector_axis) {
  int sliding = 0;
  int staying = 0;
  for (const Expr value : ir::expressions_in(sweep.body)) {
    if (value->kind == Kind::load && ir::stride_of(value->index, vector_axis) == SymInt(1)) {
      ++(ir::depends_on(value->index, axis) ? sliding : staying);
    }
  }
  return std::min(sliding, staying) >= Costs::fewest_stencil_taps;
}

/// The weights of one vector fill the registers, so a stencil is not unrolled.
void keep_weights_in_registers(const Kernel& kernel, VectorPlan& plan) {
  Vectorized& vector = plan.across_rows.value();
  for (const Sweep& sweep : kernel.sweeps) {
    Shape axes = sweep.all_axes();
    const bool is_pointwise = axes.empty() && kernel.sweeps.size() == 1;
    if (is_pointwise) {
      axes = with_shared_loops(kernel.outer, kernel.sweeps);
      std::erase(axes, vector.axis);
    }
    if (!axes.empty() && slides_along(sweep, axes.back(), vector.axis)) {
      vector.unroll = 1;
      plan.sliding_axis = is_pointwise ? std::optional(axes.back()) : std::nullopt;
    }
  }
}

/// Whether the sweep only adds into elements that differ along the axis, as `fold` does along a
/// row. The lanes of a vector then never meet.
bool combines_apart(const Sweep& sweep, const SymInt& axis) {
  const auto varying = Work(sweep.body).varying(axis, false);
  const auto is_varying = [&](Expr value) { return varying.contains(value->id); };
  return std::ranges::all_of(sweep.body, [&](const ir::Statement& statement) {
    const auto* store = std::get_if<ir::Store>(&statement);
    return store != nullptr && store->combine &&
           ir::stride_of(store->address->index, axis) == SymInt(1) &&
           std::ranges::none_of(store->address->operands, is_varying);
  });
}

Shape vectorizable_axes(const Sweep& sweep) {
  Shape axes = with_shared_loops(sweep.axes, {&sweep, 1});
  const bool lanes_can_join = std::ranges::all_of(sweep.accumulators, [](const auto& each) {
    // The product of some lanes may overflow where the running one does not. The emitter tests for
    // that, but only in f64, and not in a scan.
    return each.reduction != ir::Reduction::prod ||
           (!each.is_scan && (each.dtype == DType::f64 || !ir::is_floating(each.dtype)));
  });
  if (!sweep.ordered.empty() &&
      (sweep.accumulators.empty() ? combines_apart(sweep, sweep.ordered.back()) : lanes_can_join)) {
    axes.push_back(sweep.ordered.back());
  }
  return axes;
}

}  // namespace

int instructions_in(const Sweep& sweep) {
  int instructions = 0;
  for (const Expr value : ir::expressions_in(sweep.body)) {
    instructions += cost_of(value);
  }
  return instructions;
}

VectorPlan plan_vectors(const Kernel& kernel, const ir::Target& target) {
  VectorPlan plan;
  double best = 0;
  const auto looping = std::ranges::count_if(
      kernel.sweeps, [](const Sweep& sweep) { return !sweep.all_axes().empty(); });
  const double join_cost = looping > 1 ? Costs::cost_of_awaited_join : Costs::cost_of_joining_lanes;
  for (const Sweep& sweep : kernel.sweeps) {
    std::optional<Vectorized>& chosen = plan.within_sweeps.emplace_back();
    double least = scalar_cost(sweep);
    for (const SymInt& axis : vectorizable_axes(sweep)) {
      const Candidate candidate{axis, lanes_for({&sweep, 1}, axis, false, target), false};
      const double cost = sweep_cost(sweep, candidate, join_cost);
      if (cost <= least * (chosen ? 1 : Costs::scalar_penalty)) {
        least = cost;
        chosen = with_unroll({&sweep, 1}, candidate, target);
      }
    }
    best += least;
  }
  for (const SymInt& axis : with_shared_loops(kernel.outer, kernel.sweeps)) {
    const Candidate candidate{axis, lanes_for(kernel.sweeps, axis, true, target), true,
                              sharing_axis_for(kernel, axis)};
    double cost = 0;
    for (const Sweep& sweep : kernel.sweeps) {
      cost += sweep_cost(sweep, candidate, join_cost);
    }
    if (cost <= best || (looping == 0 && !plan.across_rows)) {
      best = cost;
      plan.across_rows = with_unroll(kernel.sweeps, candidate, target);
      plan.sharing_axis = candidate.sharing_axis;
    }
  }
  if (plan.across_rows) {
    std::ranges::fill(plan.within_sweeps, std::nullopt);
    keep_weights_in_registers(kernel, plan);
  }
  return plan;
}

}  // namespace frit::passes
