#include "passes/gpu/backend.h"

#include "ir/base/dtypes.h"
#include "passes/gpu/cost_model.h"
#include "passes/gpu/long_rows.h"
#include "passes/gpu/schedule.h"
#include "passes/graph/select_library_calls.h"
#include "passes/loops/stage_axes.h"

namespace frit::passes::gpu {
namespace {

using Costs = GpuCostModel;

/// Its kernels keep their offsets, from which they learn how accesses are aligned.
class GpuBackend final : public Backend {
 public:
  GpuBackend() : Backend({.alignment = 256}) {}

  [[nodiscard]] std::vector<LibraryRow> library() const override {
    const auto is_floating = [](const Candidate& call) {
      return ir::is_floating(call.node.types.front().dtype);
    };
    return {{prim::Kind::matmul, is_floating}, {prim::Kind::sort}};
  }

  [[nodiscard]] CostModel costs_for(const ir::Target& target) const override {
    return GpuCostModel(target);
  }

  std::vector<Stage> split(Stage stage, LoopContext& context) const override {
    if (!is_reorderable(stage)) {
      return split_in_order(std::move(stage), context);
    }
    order_reduced_axes(stage);
    const std::optional<std::int64_t> length = partial_length(stage);
    return split_into_partials(std::move(stage), length, context);
  }

  [[nodiscard]] Reason objection_to(const Fusion& fusion) const override {
    const bool has_few_blocks =
        fusion.lengthens_rows && !Costs::has_enough_blocks(fusion.rows, fusion.row_work);
    return has_few_blocks || fusion.loads > Costs::most_loads ? apart::overloads_gpu : Reason();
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
