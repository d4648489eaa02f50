#include "passes/cpu/backend.h"

#include "passes/cpu/cost_model.h"
#include "passes/cpu/epilogues.h"
#include "passes/cpu/launches.h"
#include "passes/cpu/library/rows.h"
#include "passes/cpu/long_reductions.h"
#include "passes/cpu/prologues.h"
#include "passes/cpu/score_kernels.h"
#include "passes/cpu/serial_loops.h"
#include "passes/cpu/small_matmuls.h"

namespace frit::passes {
namespace {

class CpuBackend final : public Backend {
 public:
  CpuBackend()
      : Backend(
            {.has_epilogues = true, .fuses_producers = true, .freezes = true, .alignment = 64}) {}

  [[nodiscard]] std::vector<LibraryRow> library() const override { return cpu_library(); }

  [[nodiscard]] CostModel costs_for(const ir::Target& target) const override {
    return CpuCostModel(target);
  }

  [[nodiscard]] std::optional<ir::Graph> before_lowering(const ir::Graph& graph) const override {
    return decompose_small_matmuls(graph);
  }

  bool lower_loop(const ir::Graph& graph, const ir::Node& node, OuterLowering& outer,
                  LoopContext& context) const override {
    return serial::lower_to_one_kernel(graph, node, outer, context, schedule_serial_loop);
  }

  std::vector<Stage> split(Stage stage, LoopContext& context) const override {
    return split_long_reduction(std::move(stage), context);
  }

  /// Epilogues come first, because fusion could move a pointwise stage into a reduction's kernel.
  void before_fusion(std::vector<Operation>& operations, KernelTable& kernels,
                     LoopContext& context) const override {
    operations = attach_prologues(std::move(operations), context, kernels);
    operations = attach_epilogues(std::move(operations), context.target, context, kernels);
  }

  ir::Steps schedule(KernelStep step, KernelTable& kernels, LoopContext& context) const override {
    if (auto* kernel = std::get_if<Kernel>(&step)) {
      return {cpu_step_for(std::move(*kernel), kernels, context)};
    }
    auto& call = std::get<ir::LibraryCall>(step);
    attach_score_kernel(call, kernels, context);
    return {std::move(call)};
  }

  void after_scheduling(ir::Steps& steps, const LoopContext& context) const override {
    join_sibling_matmuls(steps, context);
  }
};

}  // namespace

const Backend& cpu_backend() {
  // Never destroyed, because another thread may be compiling when the process exits.
  static const auto* const backend = new CpuBackend;
  return *backend;
}

}  // namespace frit::passes
