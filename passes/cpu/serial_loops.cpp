#include "passes/cpu/serial_loops.h"

#include <algorithm>

#include "passes/cpu/cost_model.h"
#include "passes/loops/estimates.h"

namespace frit::passes {
namespace {

using Costs = CpuCostModel;
using ir::Expr;
using ir::SymInt;

/// What a loop that only its condition ends is taken to run for.
constexpr std::int64_t usual_iterations = 64;
/// A loop this long is worth a thread of its own, however short its body is.
constexpr std::int64_t most_counted_iterations = 1 << 20;
/// The instructions that the copies of a body may add up to.
constexpr int most_unrolled_instructions = 800;

struct Summary {
  int instructions = 0;
  /// The iterations of the outermost recurrence.
  SymInt iterations;
  /// Of the variables that differ along the vector axis.
  std::vector<DType> state;
  bool has_32_bits = false;
  /// Whether the lanes of a step wait for each other to finish a loop.
  bool diverges = false;
};

Summary summary_of(const ir::Block& body, const SymInt& vector_axis) {
  Summary summary;
  for (const Expr value : ir::expressions_in(body)) {
    summary.instructions += instructions_for(value);
    summary.has_32_bits |=
        value->kind != ir::ExprNode::Kind::constant && size_of(value->dtype) == 4;
  }
  ir::for_each_statement(body, [&](const ir::Statement& statement) {
    const auto* recurrence = std::get_if<ir::Recurrence>(&statement);
    if (recurrence == nullptr) {
      return;
    }
    if (summary.iterations == 0) {
      summary.iterations = recurrence->axis ? ir::extent_of(*recurrence->axis) : usual_iterations;
    }
    for (const auto& [variable, first] : recurrence->variables) {
      if (ir::depends_on(variable->index, vector_axis)) {
        summary.state.push_back(variable->dtype);
        summary.diverges |= variable.is(recurrence->condition);
      }
    }
  });
  return summary;
}

/// Each iteration waits for the one before, so several vectors are needed to keep a core busy.
int unroll_for(const Summary& summary, int lanes, double extent, const ir::Target& target) {
  double registers = 0;
  for (const DType dtype : summary.state) {
    registers += static_cast<double>(size_of(dtype)) * lanes / target.vector_bytes;
  }
  int unroll = Costs::usual_unroll / (summary.diverges ? 2 : 1);
  const double spare = Costs::share_of_registers_for_accumulators * target.vector_registers();
  while (unroll > 1 && (unroll * summary.instructions > most_unrolled_instructions ||
                        unroll * registers > spare || unroll * lanes > extent)) {
    unroll /= 2;
  }
  return unroll;
}

/// The iterations of a step read rows that are far apart, which the hardware prefetcher cannot
/// follow. So each asks for the elements that the next step will want from its row.
void prefetch_next_step(ir::Recurrence& recurrence, const SymInt& vector_axis, std::int64_t step,
                        LoopContext& context) {
  std::vector<Expr> accesses = ir::expressions_in(recurrence.body);
  std::ranges::copy(ir::stores_in(recurrence.body), std::back_inserter(accesses));
  for (const Expr access : accesses) {
    if (access->kind != ir::ExprNode::Kind::load || access->operands.size() > 1 ||
        !ir::depends_on(access->index, *recurrence.axis) ||
        ir::stride_of(access->index, vector_axis) != SymInt(1)) {
      continue;
    }
    const ir::TensorType& layout = context.storages[access->slot].layout;
    const double bytes = typical(layout.numel()) * static_cast<double>(size_of(layout.dtype));
    if (bytes >= Costs(context.target).fewest_prefetched_bytes) {
      recurrence.body.emplace_back(ir::Prefetch{context.pool.load(
          access->dtype, access->slot, access->index + step, context.pool.truth(true))});
    }
  }
}

}  // namespace

Schedule schedule_serial_loop(serial::UnrolledLoop loop, LoopContext& context) {
  if (loop.batch.empty()) {
    return {.body = std::move(loop.body)};
  }
  const SymInt axis = loop.batch.back();
  const SymInt& extent = ir::extent_of(axis);
  const Summary summary = summary_of(loop.body, axis);
  const int lanes = context.target.vector_bytes / (summary.has_32_bits ? 4 : 8);
  const int unroll = unroll_for(summary, lanes, typical(extent), context.target);
  const int step = lanes * unroll;
  for (ir::Statement& statement : loop.body) {
    if (auto* recurrence = std::get_if<ir::Recurrence>(&statement);
        recurrence && recurrence->axis) {
      prefetch_next_step(*recurrence, axis, step, context);
    }
  }

  const SymInt tile = context.new_axis(ir::ceil_div(extent, step));
  const SymInt within = context.new_axis(ir::min(step, extent - (tile * step)));
  ir::Rewriter tiled(context.pool, ir::replacing({{axis, (tile * step) + within}}));
  loop.batch.back() = tile;
  return {.parallel = std::move(loop.batch),
          .body = {ir::Loop{within, lanes, unroll, tiled(loop.body)}},
          .item_cost = ir::min(summary.iterations, most_counted_iterations) *
                       (summary.instructions * unroll)};
}

}  // namespace frit::passes
