#include "passes/gpu/backend.h"

#include "passes/gpu/cost_model.h"
#include "passes/gpu/exponential_sums.h"
#include "passes/gpu/library/rows.h"
#include "passes/gpu/schedule.h"
#include "passes/loops/stage_axes.h"

namespace frit::passes::gpu {
namespace {

using Costs = GpuCostModel;

class GpuBackend final : public Backend {
 public:
  GpuBackend()
      : Backend({.joins_small_pieces = true,
                 // What remains of an offset tells the kernel how its accesses are aligned.
                 .shared_offset_multiple = 16,
                 .most_arguments = Costs::most_arguments,
                 .most_loads = Costs::most_loads,
                 .freezes = true,
                 .alignment = 256}) {}

  [[nodiscard]] std::vector<LibraryRow> library() const override { return library_rows(); }

  [[nodiscard]] CostModel costs_for(const ir::Target& target) const override {
    return GpuCostModel(target);
  }

  [[nodiscard]] std::optional<ir::Graph> before_lowering(const ir::Graph& graph) const override {
    return split_exponential_sums(graph);
  }

  /// Long rows are cut after fusion, by `split_rows`.
  std::vector<Stage> split(Stage stage, LoopContext& /*context*/) const override {
    if (is_reorderable(stage)) {
      order_reduced_axes(stage);
    }
    return {std::move(stage)};
  }

  ir::Steps schedule(KernelStep step, KernelTable& kernels, LoopContext& context) const override {
    return gpu::schedule(std::move(step), kernels, context);
  }
};

}  // namespace

const Backend& backend() {
  // Never destroyed, because another thread may be compiling when the process exits.
  static const auto* const backend = new GpuBackend;
  return *backend;
}

}  // namespace frit::passes::gpu
