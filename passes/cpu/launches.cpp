#include "passes/cpu/launches.h"

#include <algorithm>
#include <set>

#include "ir/base/dtypes.h"
#include "ir/program/accesses.h"
#include "passes/cpu/cost_model.h"
#include "passes/cpu/schedule.h"
#include "passes/cpu/vector_plan.h"
#include "passes/loops/coalesce.h"
#include "passes/loops/estimates.h"

namespace frit::passes {
namespace {

using Costs = CpuCostModel;
using ir::Block;
using ir::Expr;
using ir::SymInt;

/// The buffers that the accesses among `values` go to, not counting scratch. Buffers that share
/// memory count as one.
std::set<ir::BufferId> homes_of(const std::vector<Expr>& values, const LoopContext& context) {
  std::set<ir::BufferId> homes;
  for (const Expr value : values) {
    if (value->kind == ir::ExprNode::Kind::load && value->slot != ir::scratch_buffer) {
      homes.insert(context.storages[value->slot].home);
    }
  }
  return homes;
}

double typical_points_of(const Kernel& kernel) {
  double row = 1;
  for (const Sweep& sweep : kernel.sweeps) {
    row = std::max(row, typical_points(sweep.all_axes()));
  }
  return row * typical_points(kernel.outer);
}

/// Streams the stores to large buffers that the kernel does not read, if all that it touches would
/// not fit in the last-level cache anyway.
void stream_large_stores(Kernel& kernel, const LoopContext& context) {
  std::vector<Expr> values;
  std::vector<Expr> accesses;
  for (const Sweep& sweep : kernel.sweeps) {
    for (const Block* block : {&sweep.body, &sweep.after}) {
      std::ranges::copy(ir::expressions_in(*block), std::back_inserter(values));
      std::ranges::copy(ir::accesses_in(*block), std::back_inserter(accesses));
    }
  }
  const auto bytes_touched = [&, points = typical_points_of(kernel)](ir::BufferId buffer) {
    const ir::TensorType& layout = context.storages[buffer].layout;
    return std::min(typical(layout.numel()), points) * static_cast<double>(size_of(layout.dtype));
  };
  double total = 0;
  for (const ir::BufferId home : homes_of(accesses, context)) {
    total += bytes_touched(home);
  }
  const Costs costs(context.target);
  if (total < costs.streaming_kernel_bytes) {
    return;
  }
  const std::set<ir::BufferId> read = homes_of(values, context);
  for (Sweep& sweep : kernel.sweeps) {
    for (ir::Statement& statement : sweep.body) {
      auto* store = std::get_if<ir::Store>(&statement);
      if (store != nullptr && !store->combine && store->address->slot != ir::scratch_buffer) {
        const ir::BufferId home = context.storages[store->address->slot].home;
        store->is_streamed =
            !read.contains(home) && bytes_touched(home) >= costs.streamed_buffer_bytes;
      }
    }
  }
}

/// Whether running the block twice does what running it once does.
bool is_idempotent(const Block& block, const LoopContext& context) {
  const std::set<ir::BufferId> read = homes_of(ir::expressions_in(block), context);
  bool combines = false;
  ir::for_each_statement(block, [&](const ir::Statement& statement) {
    const auto* store = std::get_if<ir::Store>(&statement);
    combines = combines || (store != nullptr && store->combine);
  });
  return !combines && !feeds_accumulator(block) &&
         std::ranges::none_of(homes_of(ir::stores_in(block), context),
                              [&](ir::BufferId home) { return read.contains(home); });
}

void allow_repeats(Block& block, const LoopContext& context) {
  for (ir::Statement& statement : block) {
    if (auto* loop = std::get_if<ir::Loop>(&statement); loop != nullptr && loop->lanes > 1) {
      loop->may_repeat = is_idempotent(loop->body, context);
      continue;
    }
    for (Block* inner : ir::blocks_of(statement)) {
      allow_repeats(*inner, context);
    }
  }
}

/// The one extent of all of the kernel's sweeps, if it is unbounded but likely to be short.
std::optional<SymInt> short_row_length(const Kernel& kernel) {
  std::optional<SymInt> length;
  for (const Sweep& sweep : kernel.sweeps) {
    const ir::Shape extents = extents_of(sweep.all_axes());
    if (extents.empty()) {
      continue;
    }
    const auto is_ragged = [&](const SymInt& axis) { return has_extent_along(sweep, axis); };
    if (extents.size() > 1 || extents[0] != length.value_or(extents[0]) ||
        !data_behind(extents[0]).empty() || std::ranges::any_of(kernel.outer, is_ragged)) {
      return std::nullopt;
    }
    length = extents[0];
  }
  const bool is_short = length && length->bounds().high > Costs::longest_short_row &&
                        typical(*length) <= Costs::longest_short_row &&
                        typical_points_of(kernel) >= Costs::fewest_versioned_elements;
  return is_short && !length->is_constant() ? length : std::nullopt;
}

/// The longest row that goes to the kernel for short rows.
std::int64_t short_row_limit(const SymInt& length) {
  const auto is_in_length = [&](int id) { return ir::depends_on(length, SymInt::symbol(id)); };
  const bool is_unknown =
      std::ranges::any_of(ir::SymbolScope::current()->atypical_symbols, is_in_length);
  return is_unknown ? Costs::longest_unknown_short_row : Costs::longest_short_row;
}

/// The kernel for the calls in which its rows are short, and can go through a transposed tile.
Kernel with_bounded_rows(Kernel kernel, const SymInt& length, LoopContext& context) {
  ir::AxisMap bounded;
  for (const Sweep& sweep : kernel.sweeps) {
    for (const SymInt& axis : sweep.all_axes()) {
      bounded.emplace_back(axis, context.new_axis(ir::min(length, short_row_limit(length))));
    }
  }
  ir::Rewriter rewrite(context.pool, ir::replacing(bounded));
  for (Sweep& sweep : kernel.sweeps) {
    sweep.axes = rewrite(sweep.axes);
    sweep.ordered = rewrite(sweep.ordered);
    sweep.body = rewrite(sweep.body);
    sweep.after = rewrite(sweep.after);
  }
  return kernel;
}

}  // namespace

ir::Step cpu_step_for(Kernel kernel, KernelTable& kernels, LoopContext& context) {
  const auto launch_of = [&](Kernel version) {
    Schedule schedule = schedule_for_cpu(std::move(version), context.target, context);
    allow_repeats(schedule.body, context);
    return kernels.launch_of(schedule);
  };
  const auto runs_across_rows = [&](const Kernel& version) {
    return plan_vectors(version, context.target).across_rows.has_value();
  };
  coalesce_axes(kernel, context);
  stream_large_stores(kernel, context);
  const std::optional<SymInt> length = short_row_length(kernel);
  Kernel bounded = length ? with_bounded_rows(kernel, *length, context) : Kernel();
  if (!length || !runs_across_rows(bounded) || runs_across_rows(kernel)) {
    return launch_of(std::move(kernel));
  }
  const ir::Guard is_short{*length, ir::Guard::Relation::at_most, short_row_limit(*length)};
  return ir::If{.condition = {{is_short}},
                .if_true = {launch_of(std::move(bounded))},
                .if_false = {launch_of(std::move(kernel))}};
}

}  // namespace frit::passes
