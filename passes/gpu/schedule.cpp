#include "passes/gpu/schedule.h"

#include "passes/gpu/accesses.h"
#include "passes/gpu/cost_model.h"
#include "passes/gpu/long_rows.h"
#include "passes/gpu/ordered_scatter.h"
#include "passes/gpu/restructure.h"
#include "passes/gpu/sort.h"
#include "passes/gpu/thread_code.h"
#include "passes/loops/coalesce.h"

namespace frit::passes::gpu {
namespace {

using Costs = GpuCostModel;

ir::Launch launch_of(Kernel kernel, double likely_length, KernelTable& kernels,
                     LoopContext& context) {
  coalesce_axes(kernel, context);
  tile_transposes(kernel, context);
  const ThreadPlan plan = plan_threads(kernel, likely_length, context);
  return launch_blocks(thread_code(kernel, plan, context), kernels);
}

/// Gives a whole row to each team. If the rows' length is symbolic, there is a launch for each size
/// of team. Small teams are only for rows that are many, since they would leave the GPU idle.
ir::Steps whole_rows(const Kernel& kernel, KernelTable& kernels, LoopContext& context) {
  ir::Steps steps{launch_of(kernel, Costs::long_row, kernels, context)};
  const ir::SymInt rows = rows_of(kernel);
  const ir::SymInt length = longest_sweep_of(kernel);
  if (is_serial(kernel) || length.bounds().high <= Costs::long_row ||
      rows.bounds().high < Costs::blocks_to_fill_gpu) {
    return steps;
  }
  for (const auto [longest, likely] : Costs::shorter_rows) {
    if (const auto condition = all_at_most({{length, longest}, {length, rows}})) {
      steps = {ir::If{*condition, {launch_of(kernel, likely, kernels, context)}, std::move(steps)}};
    }
  }
  return steps;
}

ir::Steps steps_for(Kernel kernel, KernelTable& kernels, LoopContext& context) {
  // First, while a value's producer and its readers still have the same axes.
  forward_rows(kernel, context);
  coalesce_axes(kernel, context);
  const std::optional<ir::Condition> must_split = when_to_split(kernel, context);
  if (!must_split) {
    return whole_rows(kernel, kernels, context);
  }
  ir::Steps split;
  for (Piece& piece : split_rows(kernel, context)) {
    split.emplace_back(launch_of(std::move(piece.kernel), piece.likely_length, kernels, context));
  }
  if (must_split->guards.empty()) {
    return split;
  }
  return {ir::If{*must_split, std::move(split), whole_rows(kernel, kernels, context)}};
}

}  // namespace

ir::Steps schedule(KernelStep step, KernelTable& kernels, LoopContext& context) {
  if (auto* library_call = std::get_if<ir::LibraryCall>(&step)) {
    if (std::holds_alternative<ir::Sort>(library_call->work)) {
      return sort_launches(*library_call, kernels, context);
    }
    return {std::move(*library_call)};
  }
  if (const Kernel& kernel = std::get<Kernel>(step);
      context.target.is_deterministic && needs_float_atomics(kernel)) {
    return ordered_scatter(kernel, kernels, context);
  }
  ir::Steps steps;
  for (Kernel& kernel : parallelize_scatter(std::get<Kernel>(std::move(step)), context)) {
    std::ranges::move(steps_for(std::move(kernel), kernels, context), std::back_inserter(steps));
  }
  return steps;
}

ir::Launch launch_blocks(const Schedule& schedule, KernelTable& kernels) {
  const ir::Shape extents = extents_of(schedule.parallel);
  ir::Launch launch = kernels.launch_of(schedule);
  launch.items = extents.front();
  launch.block_threads = static_cast<int>(ir::product(std::span(extents).subspan(1)).constant());
  return launch;
}

}  // namespace frit::passes::gpu
