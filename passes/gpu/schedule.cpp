#include "passes/gpu/schedule.h"

#include "passes/gpu/restructure.h"
#include "passes/gpu/sort.h"
#include "passes/gpu/thread_code.h"
#include "passes/loops/coalesce.h"

namespace frit::passes::gpu {

ir::Steps schedule(KernelStep step, KernelTable& kernels, LoopContext& context) {
  if (auto* library_call = std::get_if<ir::LibraryCall>(&step)) {
    if (std::holds_alternative<ir::Sort>(library_call->work)) {
      return sort_launches(*library_call, kernels, context);
    }
    return {std::move(*library_call)};
  }
  ir::Steps launches;
  for (Kernel& kernel : parallelize_scatter(std::get<Kernel>(std::move(step)), context)) {
    // First, while a value's producer and its readers still have the same axes.
    forward_rows(kernel, context);
    coalesce_axes(kernel, context);
    tile_transposes(kernel, context);
    const ThreadPlan plan = plan_threads(kernel, context);
    launches.emplace_back(launch_blocks(thread_code(kernel, plan, context), kernels));
  }
  return launches;
}

ir::Launch launch_blocks(const Schedule& schedule, KernelTable& kernels) {
  const ir::Shape extents = extents_of(schedule.parallel);
  ir::Launch launch = kernels.launch_of(schedule);
  launch.items = extents.front();
  launch.block_threads = static_cast<int>(ir::product(std::span(extents).subspan(1)).constant());
  return launch;
}

}  // namespace frit::passes::gpu
