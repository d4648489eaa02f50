#include "passes/pipeline.h"

#include <algorithm>

#include "ir/base/environment.h"
#include "ir/format/graph_text.h"
#include "ir/graph/bound_sizes.h"
#include "ir/graph/verify.h"
#include "ir/program/verify.h"
#include "ir/sizes/loop_index.h"
#include "ir/sizes/symbols.h"
#include "passes/complex/split_complex.h"
#include "passes/cpu/backend.h"
#include "passes/decompositions/decompose.h"
#include "passes/gpu/backend.h"
#include "passes/graph/dead_code.h"
#include "passes/graph/freeze.h"
#include "passes/graph/functionalize.h"
#include "passes/graph/guard_sizes.h"
#include "passes/graph/masked_reductions.h"
#include "passes/graph/select_library_calls.h"
#include "passes/graph/simplify.h"
#include "passes/graph/simplify_control_flow.h"
#include "passes/graph/size_bindings.h"
#include "passes/loops/assemble.h"
#include "passes/loops/decisions.h"
#include "passes/loops/fuse.h"
#include "passes/loops/in_place.h"
#include "passes/loops/plan_memory.h"
#include "passes/loops/short_sizes.h"
#include "passes/loops/sweeps.h"
#include "passes/loops/text.h"
#include "passes/loops/verify.h"
#include "passes/lowering/lower.h"
#include "passes/rolling/roll_loops.h"
#include "passes/transforms/expand.h"

namespace frit::passes {

namespace {

const Backend& backend_for(const ir::Target& target) {
  return target.is_cpu() ? cpu_backend() : gpu::backend();
}

/// Runs the passes from a graph of primitives to a program.
class ProgramMaker {
 public:
  ProgramMaker(ir::Boundary boundary, const ir::Target& target, const PassObserver& observe)
      : program_{.boundary = std::move(boundary)},
        backend_(backend_for(target)),
        context_{.target = target, .backend = backend_, .costs = backend_.costs_for(target)},
        kernels_(program_, context_),
        observe_(observe) {
    context_.kernels = &kernels_;
    context_.compile_body = std::bind_front(&ProgramMaker::steps_for_body, this);
  }

  /// The program gets a branch of its own for the example values of `short_sizes`, if there are
  /// any.
  ir::Program make(const ir::Graph& graph, const ir::Shape& short_sizes = {},
                   Decisions* decisions = nullptr) && {
    program_.bound_symbols = ir::bound_symbols_of(graph);
    if (!program_.bound_symbols.empty()) {
      const std::size_t planned_guards = ir::SymbolScope::current()->guards().size();
      program_.steps = steps_for(graph, decisions);
      place_guards(program_, planned_guards);
    } else if (short_sizes.empty()) {
      program_.steps = steps_for(graph, decisions);
    } else {
      program_.steps.emplace_back(two_versions(graph, short_sizes, decisions));
    }
    plan_memory(program_, context_);
    ir::verify(program_);
    if (decisions != nullptr) {
      decisions->storages = context_.storages;
    }
    finished("plan_memory", {});
    return std::move(program_);
  }

 private:
  void finished(std::string_view pass, const PassText& text) const {
    // The passes over a body are a part of lowering the graph around it.
    if (observe_ && open_bodies_ == 0) {
      observe_(pass, text);
    }
  }

  template <class Form>
  void finished_with(std::string_view pass, const Form& form) const {
    verify(form, context_);
    finished(pass, [&] { return to_string(form, context_); });
  }

  ir::Steps steps_for_body(const ir::Graph& graph, const ir::Boundary& boundary,
                           ir::BufferId first_input) {
    Decisions* const outer = context_.decisions;
    std::optional<Decisions> own;
    if (outer != nullptr) {
      own.emplace().symbols = outer->symbols;
      // Sizes in the body may depend on counters, and are described as in the first iteration.
      own->symbols.resize(ir::SymbolScope::current()->examples().size());
    }
    ++open_bodies_;
    ir::Steps steps = steps_for(simplify(graph), boundary, first_input, own ? &*own : nullptr);
    --open_bodies_;
    context_.decisions = outer;
    if (own) {
      outer->add_parts(*own, context_.storages);
    }
    return steps;
  }

  ir::Steps steps_for(const ir::Graph& graph, Decisions* decisions) {
    const std::vector<std::int64_t>& symbols = ir::SymbolScope::current()->examples();
    const std::size_t without_counters = symbols.size();
    ir::Steps steps = steps_for(graph, program_.boundary, 0, decisions);
    if (symbols.size() > without_counters) {
      int& count = program_.symbols_with_counters;
      count = std::max(count, static_cast<int>(symbols.size()));
    }
    return steps;
  }

  ir::Steps schedule(KernelStep step) {
    const auto* call = std::get_if<ir::LibraryCall>(&step);
    const auto* compound = call != nullptr ? std::get_if<ir::Compound>(&call->work) : nullptr;
    return compound != nullptr ? *compound->steps
                               : backend_.schedule(std::move(step), kernels_, context_);
  }

  ir::Steps steps_for(const ir::Graph& given, const ir::Boundary& boundary,
                      ir::BufferId first_input, Decisions* decisions) {
    const std::optional<ir::Graph> adapted = backend_.before_lowering(given);
    const ir::Graph& graph = adapted ? *adapted : given;
    context_.decisions = decisions;
    std::vector<Operation> stages = lower(graph, boundary, context_, first_input);
    finished_with("lower", stages);

    backend_.before_fusion(stages, kernels_, context_);
    std::vector<FusedOperation> groups = fuse(std::move(stages), context_);
    finished_with("fuse", groups);

    std::vector<KernelStep> kernels = form_kernels(std::move(groups), context_);
    // Only now is the order of reads and writes known.
    kernels = write_in_place(std::move(kernels), context_);
    finished_with("form_kernels", kernels);

    ir::Steps steps;
    for (std::size_t number = 0; number < kernels.size(); ++number) {
      ir::Steps own = schedule(std::move(kernels[number]));
      if (decisions != nullptr) {
        decisions->works[number].step_count = ir::count_taken(own, decisions->symbols);
        decisions->works[number].leaf_count = ir::count_leaves(own);
      }
      std::ranges::move(own, std::back_inserter(steps));
    }
    backend_.after_scheduling(steps, context_);
    if (decisions != nullptr) {
      decisions->lowered = graph;
    }
    finished("schedule", {});
    return steps;
  }

  /// Compiles the graph once with `sizes` fixed at their examples, and once for all other values.
  ir::If two_versions(const ir::Graph& graph, const ir::Shape& sizes, Decisions* decisions) {
    ir::SymbolScope& scope = *ir::SymbolScope::current();
    std::optional<Decisions> when_fixed;
    if (decisions != nullptr) {
      when_fixed = *decisions;
    }
    ir::If choice;
    {
      // Whatever the passes guard in this scope is tested by the If, and not by the variant.
      const ir::SymbolScope fixed(&scope);
      std::ranges::for_each(sizes, ir::guard_value);
      choice.if_true = steps_for(simplify(graph), when_fixed ? &*when_fixed : nullptr);
      choice.condition.guards.assign(fixed.guards().begin() + std::ssize(scope.guards()),
                                     fixed.guards().end());
    }
    scope.atypical_symbols = ir::symbols_in(ir::canonical_sizes(sizes));
    choice.if_false = steps_for(graph, decisions);
    scope.atypical_symbols.clear();
    if (when_fixed && choice.condition.holds(decisions->symbols)) {
      *decisions = *std::move(when_fixed);
    }
    return choice;
  }

  ir::Program program_;
  const Backend& backend_;
  LoopContext context_;
  KernelTable kernels_;
  const PassObserver& observe_;
  int open_bodies_ = 0;
};

void finished(const PassObserver& observe, std::string_view pass, const ir::Graph& graph) {
  ir::verify(graph);
  if (observe) {
    observe(pass, [&graph] { return to_string(graph); });
  }
}

/// The passes from decomposition on. The program may get a branch for the short sizes of the
/// `traced` graph, if that is given.
Compilation compile_functional(const ir::Graph& functional, ir::Boundary boundary,
                               const ir::Graph* traced, const ir::Target& target,
                               const PassObserver& observe, const std::vector<bool>& may_freeze,
                               Decisions* decisions) {
  ir::Graph graph = decompose(functional);
  finished(observe, "decompose", graph);
  // On primitives, of which there are few, so that nothing later needs to know of complex numbers.
  if (has_complex_values(graph)) {
    graph = split_complex(graph, boundary);
    finished(observe, "split_complex", graph);
  }
  if (decisions != nullptr) {
    forget_sources_of_dead_code(graph);
  }
  // After decomposition, so that different ops can share their common parts.
  graph = simplify_control_flow(simplify(graph));
  if (!ir::bound_symbols_of(functional).empty()) {
    graph = drop_unused_bindings(graph);
  }
  if (decisions != nullptr) {
    decisions->simplified = graph;
  }
  finished(observe, "simplify", graph);

  // Up to here, the graph is the same for every target.
  const Backend& backend = backend_for(target);
  const std::vector<bool> is_frozen =
      choose_frozen(boundary, backend.traits.freezes ? may_freeze : std::vector<bool>());
  // On simplified primitives, where the many ways to write a pattern have become few.
  graph = select_library_calls(std::move(graph), backend.library(), target, is_frozen);
  finished(observe, "select_library_calls", graph);

  Compilation compilation;
  // After selection, which packs the frozen weights.
  if (auto split = split_frozen(graph, boundary, is_frozen)) {
    graph = std::move(split->rest);
    finished(observe, "freeze", graph);
    compilation.setup =
        ProgramMaker(std::move(split->boundary), target, observe).make(split->setup);
    compilation.frozen_inputs = std::move(split->frozen_inputs);
    if (decisions != nullptr) {
      decisions->setup = split->setup;
    }
    compilation.setup_graph = std::move(split->setup);
  }
  const ir::Shape short_sizes = traced != nullptr ? find_short_sizes(*traced, graph) : ir::Shape();
  compilation.program =
      ProgramMaker(std::move(boundary), target, observe).make(graph, short_sizes, decisions);
  compilation.decomposed = std::move(graph);
  return compilation;
}

/// Empty if the graph has no loop to roll, or if a pass has assumed something of a loop's index
/// that is false in some iteration.
std::optional<Compilation> compile_rolled(const Functional& functional, const ir::Target& target,
                                          const PassObserver& observe,
                                          const std::vector<bool>& may_freeze,
                                          Decisions* decisions) {
  const std::optional<Decisions> before =
      decisions != nullptr ? std::optional(*decisions) : std::nullopt;
  std::optional<Compilation> compilation;
  if (ir::holds_in_every_iteration([&] {
        if (const std::optional<ir::Graph> rolled = roll_loops(functional.graph)) {
          finished(observe, "roll_loops", *rolled);
          compilation = compile_functional(*rolled, functional.boundary, nullptr, target, observe,
                                           may_freeze, decisions);
        }
      })) {
    return compilation;
  }
  if (before) {
    *decisions = *before;
  }
  return std::nullopt;
}

Compilation run_passes(const ir::Graph& traced, const ir::Target& target,
                       const PassObserver& observe, const std::vector<bool>& may_freeze,
                       Decisions* decisions) {
  guard_sizes(traced);
  // First, while types still have eager's strides, which say what aliases what.
  Functional functional = functionalize(traced);
  finished(observe, "functionalize", functional.graph);
  // Before decomposition, because some ops have better derivatives than their parts.
  if (has_transforms(functional.graph)) {
    functional.graph = expand_transforms(functional.graph);
    finished(observe, "expand_transforms", functional.graph);
  }
  // Before decomposition, while a selection is still one op.
  if (has_selections(functional.graph)) {
    functional.graph = reduce_under_masks(functional.graph);
    finished(observe, "reduce_under_masks", functional.graph);
  }
  // Before the expensive passes. On a GPU, rolled loops would launch kernels for each iteration.
  // A rolled loop cannot bind a size.
  if (target.is_cpu() && ir::bound_symbols_of(functional.graph).empty()) {
    if (auto compilation = compile_rolled(functional, target, observe, may_freeze, decisions)) {
      return *std::move(compilation);
    }
  }
  return compile_functional(functional.graph, std::move(functional.boundary), &traced, target,
                            observe, may_freeze, decisions);
}

}  // namespace

Compilation run_pipeline(const ir::Graph& traced, const ir::Target& target,
                         const PassObserver& observe, std::vector<bool> may_freeze,
                         Decisions* decisions) {
  // Even a graph of constant sizes needs symbols, for its loops' counters and its bound sizes.
  std::optional<ir::SymbolScope> own_scope;
  if (ir::SymbolScope::current() == nullptr) {
    own_scope.emplace();
  }
  return ir::in_standard_environment(
      [&] { return run_passes(traced, target, observe, may_freeze, decisions); });
}

}  // namespace frit::passes
