#include "passes/pipeline.h"

#include "ir/base/environment.h"
#include "ir/graph/verify.h"
#include "passes/complex/split_complex.h"
#include "passes/cpu/backend.h"
#include "passes/decompositions/decompose.h"
#include "passes/gpu/backend.h"
#include "passes/graph/dead_code.h"
#include "passes/graph/freeze.h"
#include "passes/graph/functionalize.h"
#include "passes/graph/guard_sizes.h"
#include "passes/graph/select_library_calls.h"
#include "passes/graph/simplify.h"
#include "passes/loops/assemble.h"
#include "passes/loops/decisions.h"
#include "passes/loops/fuse.h"
#include "passes/loops/in_place.h"
#include "passes/loops/lower.h"
#include "passes/loops/plan_memory.h"
#include "passes/loops/sweeps.h"

namespace frit::passes {

namespace {

const Backend& backend_for(const ir::Target& target) {
  return target.is_cpu() ? cpu_backend() : gpu::backend();
}

ir::Program make_program(const ir::Graph& graph, ir::Boundary boundary, const ir::Target& target,
                         const PassObserver& finished, Decisions* decisions = nullptr) {
  const Backend& backend = backend_for(target);
  LoopContext context{.target = target, .backend = backend, .decisions = decisions};
  ir::Program program{.boundary = std::move(boundary)};
  KernelTable kernels(program, context);
  std::vector<Operation> operations = lower(graph, program.boundary, context);
  finished("lower", nullptr);
  backend.before_fusion(operations, kernels, context);
  std::vector<KernelStep> steps = form_kernels(fuse(std::move(operations), context), context);
  // Only now is the order of reads and writes known.
  steps = write_in_place(std::move(steps), context);
  finished("fuse", nullptr);

  for (std::size_t number = 0; number < steps.size(); ++number) {
    backend.schedule(std::move(steps[number]), kernels, context, program.steps);
    if (decisions != nullptr) {
      decisions->works[number].end_step = program.steps.size();
    }
  }
  backend.after_scheduling(program.steps, context);
  plan_memory(program, context);
  if (decisions != nullptr) {
    decisions->storages = context.storages;
  }
  finished("schedule", nullptr);
  return program;
}

Compilation run_passes(const ir::Graph& traced, const ir::Target& target,
                       const PassObserver& observe, std::vector<bool> may_freeze,
                       Decisions* decisions) {
  const PassObserver finished = [&observe](std::string_view pass, const ir::Graph* graph) {
    if (graph != nullptr) {
      ir::verify(*graph);
    }
    if (observe) {
      observe(pass, graph);
    }
  };

  guard_sizes(traced);
  // First, while types still have eager's strides, which say what aliases what.
  Functional functional = functionalize(traced);
  finished("functionalize", &functional.graph);
  ir::Graph graph = decompose(functional.graph);
  finished("decompose", &graph);
  // On primitives, of which there are few, so that nothing later needs to know of complex numbers.
  if (has_complex_values(graph)) {
    graph = split_complex(graph, functional.boundary);
    finished("split_complex", &graph);
  }
  if (decisions != nullptr) {
    forget_sources_of_dead_code(graph);
  }
  // After decomposition, so that different ops can share their common parts.
  graph = simplify(graph);
  if (decisions != nullptr) {
    decisions->simplified = graph;
  }
  finished("simplify", &graph);

  // Up to here, the graph is the same for every target.
  const Backend& backend = backend_for(target);
  const std::vector<bool> is_frozen = choose_frozen(
      functional.boundary, backend.traits.freezes ? std::move(may_freeze) : std::vector<bool>());
  // On simplified primitives, where the many ways to write a pattern have become few.
  graph = select_library_calls(std::move(graph), backend.library(), target, is_frozen);
  finished("select_library_calls", &graph);

  Compilation compilation;
  // After selection, which packs the frozen weights.
  if (auto split = split_frozen(graph, functional.boundary, is_frozen)) {
    graph = std::move(split->rest);
    finished("freeze", &graph);
    compilation.setup = make_program(split->setup, std::move(split->boundary), target, finished);
    compilation.frozen_inputs = std::move(split->frozen_inputs);
    if (decisions != nullptr) {
      decisions->setup = std::move(split->setup);
    }
  }
  compilation.program =
      make_program(graph, std::move(functional.boundary), target, finished, decisions);
  compilation.decomposed = std::move(graph);
  return compilation;
}

}  // namespace

Compilation run_pipeline(const ir::Graph& traced, const ir::Target& target,
                         const PassObserver& observe, std::vector<bool> may_freeze,
                         Decisions* decisions) {
  return ir::in_standard_environment(
      [&] { return run_passes(traced, target, observe, std::move(may_freeze), decisions); });
}

}  // namespace frit::passes
