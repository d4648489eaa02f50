#include "passes/vector_plan.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "ir/dtypes.h"
#include "passes/estimates.h"

namespace frit::passes {
namespace {

using ir::Expr;
using ir::Shape;
using ir::SymInt;
using Kind = ir::ExprNode::Kind;

/// The emitter loads strides up to this as whole vectors, and shuffles them.
constexpr std::int64_t widest_shuffled_stride = 4;
constexpr double cost_of_masked_tail = 4;
constexpr double cost_of_joining_lanes = 12;

/// Roughly the instructions that one vector of the expression takes, its operands aside.
int cost_of(Expr value) {
  if (value->kind == Kind::apply) {
    return ir::info_of(value->primitive).cost;
  }
  return value->kind == Kind::constant || value->kind == Kind::total ? 0 : 1;
}

/// A block's expressions and the addresses that it stores to.
struct Work {
  std::vector<Expr> values;
  std::vector<Expr> stores;

  explicit Work(const ir::Block& block)
      : values(ir::expressions_in(block)), stores(ir::stores_in(block)) {}

  /// The numbers of the expressions that change along the axis. Totals do if `totals_vary`.
  [[nodiscard]] std::unordered_set<int> varying(const SymInt& axis, bool totals_vary) const {
    std::unordered_set<int> ids;
    for (const Expr value : values) {
      const bool is_row_state = value->kind == Kind::total ||
                                (value->kind == Kind::load && value->slot == ir::scratch_buffer);
      if (ir::depends_on(value->index, axis) || (totals_vary && is_row_state) ||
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
};

double access_cost(Expr access, bool is_load, const Candidate& candidate,
                   const std::unordered_set<int>& varying) {
  if (candidate.is_outer && access->slot == ir::scratch_buffer) {
    return 1;
  }
  const auto stride = ir::stride_of(access->index, candidate.axis);
  const bool is_indirect = std::any_of(access->operands.begin() + 1, access->operands.end(),
                                       [&](Expr index) { return varying.contains(index->id); });
  if (!stride || is_indirect) {
    return 3.0 * candidate.lanes;
  }
  if (*stride == 0 || *stride == 1 || *stride == -1) {
    return 1;
  }
  const bool is_shuffled = is_load && stride->is_constant() && stride->constant() > 1 &&
                           stride->constant() <= widest_shuffled_stride;
  return is_shuffled ? 1.5 * static_cast<double>(stride->constant()) : 1.5 * candidate.lanes;
}

/// The cost of one vector iteration. What does not change in the innermost loop is left out.
double iteration_cost(const Work& work, const Candidate& candidate, const SymInt& innermost) {
  const auto varying = work.varying(candidate.axis, candidate.is_outer);
  const auto repeated = innermost == candidate.axis ? varying : work.varying(innermost, false);
  double cost = 1;
  for (const Expr value : work.values) {
    if (repeated.contains(value->id)) {
      cost +=
          value->kind == Kind::load ? access_cost(value, true, candidate, varying) : cost_of(value);
    }
  }
  for (const Expr address : work.stores) {
    cost += 1.5 * access_cost(address, false, candidate, varying);
  }
  return cost;
}

/// The cost of the sweep for one row.
double sweep_cost(const Sweep& sweep, const Candidate& candidate) {
  const double extent = typical_points({&candidate.axis, 1});
  const double vectors = std::ceil(extent / candidate.lanes);
  const double tail = std::fmod(extent, candidate.lanes) != 0 ? cost_of_masked_tail : 0;
  const auto cost = [&](const ir::Block& block, const Shape& axes) {
    const bool is_vector_last = !candidate.is_outer && contains(sweep.axes, candidate.axis) &&
                                axes.size() == sweep.axes.size();
    const SymInt& innermost = axes.empty() || is_vector_last ? candidate.axis : axes.back();
    const double each = iteration_cost(Work(block), candidate, innermost);
    return typical_points(axes) / extent * ((vectors * each) + tail);
  };
  const double body = cost(sweep.body, sweep.all_axes());
  if (!contains(sweep.ordered, candidate.axis)) {
    return body + (sweep.after.empty() ? 0 : cost(sweep.after, sweep.axes));
  }
  const auto accumulators = static_cast<double>(sweep.accumulators.size());
  return body + (typical_points(sweep.axes) * accumulators * cost_of_joining_lanes);
}

double scalar_cost(const Sweep& sweep) {
  const double each = 2 + instructions_in(sweep);
  return each * typical_points(sweep.all_axes());
}

/// One register of the narrowest dtype from 32 bits up, so that mixed widths share their masks.
/// Narrower dtypes get more lanes only when they are alone.
int lanes_for(std::span<const Sweep> sweeps, const ir::Target& target) {
  std::size_t widest = 1;
  bool has_32_bits = false;
  for (const Sweep& sweep : sweeps) {
    for (const Expr value : ir::expressions_in(sweep.body)) {
      if (value->kind != Kind::constant) {
        widest = std::max(widest, size_of(value->dtype));
        has_32_bits = has_32_bits || size_of(value->dtype) == 4;
      }
    }
    for (const Expr address : ir::stores_in(sweep.body)) {
      widest = std::max(widest, size_of(address->dtype));
    }
  }
  return target.vector_bytes / static_cast<int>(has_32_bits ? 4 : widest);
}

/// Independent vectors hide the latency of accumulators and polynomials, until registers run out.
Vectorized with_unroll(std::span<const Sweep> sweeps, const Candidate& candidate,
                       const ir::Target& target) {
  int instructions = 0;
  int registers = 0;
  for (const Sweep& sweep : sweeps) {
    int held = 0;
    for (const ir::Accumulator& accumulator : sweep.accumulators) {
      const int bytes = static_cast<int>(size_of(accumulator.dtype)) * candidate.lanes;
      const bool is_pair = accumulator.reduction >= ir::Reduction::min;
      held += std::max(bytes / target.vector_bytes, 1) * (is_pair ? 2 : 1);
    }
    instructions = std::max(instructions, instructions_in(sweep));
    registers = std::max(registers, held);
  }
  int unroll = instructions <= 160 ? 4 : 2;
  unroll = instructions > 400 ? 1 : unroll;
  while (unroll > 1 && registers * unroll > target.vector_registers / 2) {
    unroll /= 2;
  }
  return {candidate.axis, candidate.lanes, unroll};
}

/// Lanes share their inner loops, so no inner extent may depend on the vector axis.
Shape with_shared_loops(Shape axes, std::span<const Sweep> sweeps) {
  for (const Sweep& sweep : sweeps) {
    for (const SymInt& extent : extents_of(sweep.all_axes())) {
      std::erase_if(axes, [&](const SymInt& axis) { return ir::depends_on(extent, axis); });
    }
  }
  return axes;
}

Shape vectorizable_axes(const Sweep& sweep) {
  Shape axes = with_shared_loops(sweep.axes, {&sweep, 1});
  const bool lanes_can_join = std::ranges::all_of(sweep.accumulators, [](const auto& each) {
    return !each.is_scan || each.reduction == ir::Reduction::sum;
  });
  if (!sweep.ordered.empty() && !sweep.accumulators.empty() && lanes_can_join) {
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
  bool has_loops = false;
  for (const Sweep& sweep : kernel.sweeps) {
    std::optional<Vectorized>& chosen = plan.within_sweeps.emplace_back();
    const int lanes = lanes_for({&sweep, 1}, target);
    double least = scalar_cost(sweep);
    has_loops = has_loops || !sweep.all_axes().empty();
    for (const SymInt& axis : vectorizable_axes(sweep)) {
      const Candidate candidate{axis, lanes, false};
      const double cost = sweep_cost(sweep, candidate);
      // Gathering into vectors is seldom worse than scalar code, whose chains are longer.
      if (cost <= least * (chosen ? 1 : 2)) {
        least = cost;
        chosen = with_unroll({&sweep, 1}, candidate, target);
      }
    }
    best += least;
  }
  const int lanes = lanes_for(kernel.sweeps, target);
  for (const SymInt& axis : with_shared_loops(kernel.outer, kernel.sweeps)) {
    const Candidate candidate{axis, lanes, true};
    double cost = 0;
    for (const Sweep& sweep : kernel.sweeps) {
      cost += sweep_cost(sweep, candidate);
    }
    if (cost <= best || (!has_loops && !plan.across_rows)) {
      best = cost;
      plan.across_rows = with_unroll(kernel.sweeps, candidate, target);
    }
  }
  if (plan.across_rows) {
    std::ranges::fill(plan.within_sweeps, std::nullopt);
  }
  return plan;
}

}  // namespace frit::passes
