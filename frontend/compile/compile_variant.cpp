// From a function and example arguments to a variant: trace, run the passes, generate code.

#include <algorithm>
#include <chrono>
#include <utility>

#include "codegen/cpu/compiler.h"
#include "frontend/compile/compiler.h"
#include "frontend/compile/dump.h"
#include "frontend/compile/frozen.h"
#include "frontend/compile/gpu_code.h"
#include "frontend/compile/interface.h"
#include "frontend/compile/timings.h"
#include "frontend/compile/variant_cache.h"
#include "frontend/dispatch/access.h"
#include "frontend/dispatch/determinism.h"
#include "frontend/dispatch/devices.h"
#include "frontend/dispatch/eager.h"
#include "frontend/trace/example_values.h"
#include "ir/base/fail.h"
#include "ir/graph/bound_sizes.h"
#include "ir/sizes/bound_symbols.h"
#include "passes/pipeline.h"

namespace frit::frontend {
namespace {

using detail::Leaves;

Tensor example_of(const Leaves& examples, const InputSource& source) {
  if (source.kind == InputSource::Kind::float_argument) {
    return default_mode().number(examples.scalars[source.argument]);
  }
  return source.kind == InputSource::Kind::captured ? source.captured
                                                    : examples.tensors[source.argument];
}

/// Traces the body into the variant, and returns whether it read any strides. The state that the
/// body adds is appended to `arguments`.
bool trace_body(const StatefulBody& body, Leaves& arguments, const Dynamism& dynamism,
                Variant& variant) {
  Trace trace;
  const DefaultDevice scope(device_of(arguments));
  TraceArguments traced(trace, variant.signature, arguments, dynamism);
  trace.set_examples(
      ExampleValues(trace, std::bind_front(example_of, std::cref(traced.examples()))));
  const Leaves results = body(traced);
  arguments = traced.examples();
  variant.bound_symbols = trace.bound_symbols();
  trace.float_guards().pin_sizes(variant.bound_symbols);
  for (const Scalar& scalar : results.scalars) {
    if (scalar.kind() == Scalar::Kind::integer) {
      const ir::SymInt size = sym_int_of(scalar.to_size());
      variant.result_scalars.emplace_back(size);
      if (ir::last_needed({&size, 1}, variant.bound_symbols)) {
        // The passes do not see this result, and keep only the sizes that something mentions.
        ir::SymbolScope::current()->assume({size, ir::Guard::Relation::at_most, INT64_MAX});
      }
    } else if (scalar.kind() == Scalar::Kind::floating) {
      variant.result_scalars.emplace_back(Scalar(scalar.to_double()));
    } else {
      variant.result_scalars.emplace_back(scalar);
    }
  }
  variant.result_structure = results.structure;
  variant.assigns_parameters = results.assigned_from.has_value();
  variant.float_guards = std::move(trace.float_guards());
  variant.traced.graph = trace.finish(results.tensors);
  variant.sources = trace.sources();
  variant.skipped_flow_keys = trace.skipped_flow_keys();
  variant.device = trace.device();
  for (const Tensor& result : results.tensors) {
    variant.result_devices.push_back(result.device());
  }
  for (const std::size_t position : trace.pinned_floats()) {
    variant.signature.scalars[position].pinned_float = arguments.scalars[position].to_double();
  }
  return trace.pins_layouts();
}

/// The scope's guards, with each symbol that an equality has solved replaced by its value, as it is
/// in the finished graph. A bound symbol stays, since no input's type would check its value.
std::vector<ir::Guard> guards_in_graph_terms(const ir::SymbolScope& scope,
                                             std::span<const int> bound_symbols) {
  const ir::Replacer solved = [&](const ir::Atom& symbol) -> std::optional<ir::SymInt> {
    if (std::ranges::binary_search(bound_symbols, symbol.id)) {
      return std::nullopt;
    }
    return scope.canonical(ir::SymInt::symbol(symbol.id, symbol.bounds.low < 0));
  };
  std::vector<ir::Guard> guards;
  for (const ir::Guard& original : scope.guards()) {
    const ir::Guard guard{substitute(original.left, solved), original.relation,
                          substitute(original.right, solved)};
    const bool is_settled =
        guard.left == guard.right || (guard.left.is_constant() && guard.right.is_constant());
    if (!is_settled && std::ranges::find(guards, guard) == guards.end()) {
      guards.push_back(guard);
    }
  }
  return guards;
}

void save_symbols(const ir::SymbolScope& scope, Variant& variant) {
  for (const std::int64_t example : scope.examples()) {
    variant.traced.symbols.push_back({example});
  }
  for (const ScalarPattern& pattern : variant.signature.scalars) {
    if (pattern.integer.symbol) {
      variant.traced.symbols[*pattern.integer.symbol].may_be_negative = true;
    }
  }
  variant.traced.guards = guards_in_graph_terms(scope, variant.bound_symbols);
  // A nested trace that was abandoned may have left guards on sizes that the graph never binds.
  std::vector<int> abandoned;
  std::ranges::set_difference(variant.bound_symbols, ir::bound_symbols_of(variant.traced.graph),
                              std::back_inserter(abandoned));
  std::erase_if(variant.traced.guards, [&](const ir::Guard& guard) {
    return ir::last_needed(guard, abandoned).has_value();
  });
  variant.traced.exact_layouts = scope.exact_layouts;
}

/// A file cannot guard the outcome of a comparison of floats, so it fixes what was compared.
void add_file_interface(Variant& variant, const Leaves& arguments, bool reads_layouts) {
  for (const ir::SymInt& size : ir::canonical_sizes(variant.float_guards.sizes())) {
    if (!size.is_constant()) {
      variant.traced.guards.push_back({size, ir::Guard::Relation::equal, ir::example_of(size)});
    }
  }
  std::vector<ScalarPattern> patterns = variant.signature.scalars;
  for (const std::size_t position : variant.float_guards.arguments()) {
    variant.signature.scalars[position].pinned_float = arguments.scalars[position].to_double();
  }
  add_interface(variant, reads_layouts);
  variant.signature.scalars = std::move(patterns);
}

void trace_into(Variant& variant, const StatefulBody& body, Leaves& arguments,
                const Dynamism& dynamism, ir::SymbolScope& scope) {
  variant.signature = make_signature(arguments, dynamism, scope);
  const bool reads_layouts = trace_body(body, arguments, dynamism, variant);
  save_symbols(scope, variant);
  add_file_interface(variant, arguments, reads_layouts);
}

void refuse_cpu_writes(const Variant& variant, const Leaves& arguments) {
  for (const std::size_t input : variant.written_inputs) {
    const InputSource& source = variant.sources[input];
    const bool is_argument = source.kind == InputSource::Kind::tensor_argument;
    if (!(is_argument ? arguments.tensors[source.argument] : source.captured).device().is_gpu()) {
      fail(Error::Kind::device, "a function that runs on {} cannot write '{}', which is on the CPU",
           to_string(variant.device), variant.input_name(input));
    }
  }
}

std::vector<bool> freezable(const Variant& variant, const Dynamism& dynamism) {
  std::vector<bool> flags;
  flags.reserve(variant.sources.size());
  for (const InputSource& source : variant.sources) {
    const bool is_argument = source.kind == InputSource::Kind::tensor_argument;
    const bool is_parameter =
        is_argument && std::ranges::binary_search(dynamism.parameters, source.argument);
    const bool is_state = source.kind == InputSource::Kind::captured ||
                          (is_argument && source.argument >= variant.signature.own_tensors());
    flags.push_back(is_parameter || (dynamism.options.freeze && is_state));
  }
  return flags;
}

/// Times the phases of a compile, each from the end of the one before it.
class Stopwatch {
 public:
  explicit Stopwatch(std::vector<Stats::Phase>& phases) : phases_(phases) {}

  void end_phase(std::string_view name) {
    const std::chrono::duration<double> elapsed = Clock::now() - start_;
    phases_.push_back({std::string(name), elapsed.count()});
    restart();
  }
  void restart() { start_ = Clock::now(); }

 private:
  using Clock = std::chrono::steady_clock;
  std::vector<Stats::Phase>& phases_;
  Clock::time_point start_ = Clock::now();
};

passes::Compilation run_passes(const Variant& variant, const passes::PassObserver& observe) {
  const ir::Target target = variant.device.is_gpu()
                                ? target_of(variant.device, variant.is_deterministic)
                                : codegen::cpu::host_target();
  return Compiler::current().run_passes(variant.traced.graph, target, observe, variant.may_freeze);
}

}  // namespace

Variant trace_variant(const detail::Body& body, const Leaves& arguments, const Dynamism& dynamism) {
  Leaves examples = arguments;
  Variant variant;
  ir::SymbolScope scope;
  trace_into(variant, without_state(body), examples, dynamism, scope);
  variant.guards = scope.guards();
  return variant;
}

Variant compile_variant(const StatefulBody& body, Leaves& arguments, const Dynamism& dynamism) {
  Variant variant;
  Stopwatch stopwatch(variant.phases);
  ir::SymbolScope scope;
  trace_into(variant, body, arguments, dynamism, scope);
  variant.may_freeze = freezable(variant, dynamism);
  stopwatch.end_phase("trace");
  compile_traced(variant, dynamism.options.threads);
  if (variant.device.is_gpu()) {
    refuse_cpu_writes(variant, arguments);
  }
  return variant;
}

void compile_traced(Variant& variant, int threads) {
  const ir::SymbolScope& scope = *ir::SymbolScope::current();
  variant.is_deterministic = requires_determinism();
  variant.guards_before_passes = scope.guards().size();
  variant.merged = std::make_shared<VariantCache>(Options{.threads = threads});
  variant.last_timings = std::make_shared<LastTimings>();

  // Each stage is written as it ends, so that a compile that fails leaves what led up to it.
  DumpFolder folder;
  folder.write_stages(variant, {"graph", "json", "dot"});
  Stopwatch stopwatch(variant.phases);
  const auto observe = [&](std::string_view pass, const passes::PassText& text) {
    stopwatch.end_phase(pass);
    if (text) {
      folder.write_pass(pass, text);
      stopwatch.restart();
    }
  };
  const bool is_on_gpu = variant.device.is_gpu();
  passes::Compilation compilation = run_passes(variant, observe);
  variant.decomposed = std::move(compilation.decomposed);
  folder.write_stages(variant, {"decomposed"});
  folder.write_loops(compilation.program);
  if (!is_on_gpu) {
    folder.write_llvm(compilation.program);
  }

  stopwatch.restart();
  for (const ir::Destination& destination : compilation.program.boundary.destinations) {
    if (destination.input) {
      variant.written_inputs.push_back(*destination.input);
    }
  }
  if (is_on_gpu) {
    variant.gpu_executable = load_on(variant.device, std::move(compilation.program));
  } else {
    runtime::MachineCode code = Compiler::current().generate_cpu_code(compilation.program, threads);
    variant.executable.emplace(std::move(compilation.program), std::move(code));
  }
  if (auto& setup = compilation.setup) {
    const auto load = [&]() -> Frozen::Setup {
      if (is_on_gpu) {
        return load_on(variant.device, *std::move(setup));
      }
      runtime::MachineCode code = Compiler::current().generate_cpu_code(*setup, threads);
      return runtime::Executable(*std::move(setup), std::move(code));
    };
    variant.frozen = std::make_shared<Frozen>(load(), std::move(compilation.frozen_inputs),
                                              recipes_of(compilation.setup_graph));
  }
  stopwatch.end_phase("codegen");

  variant.guards = scope.guards();
  if (!is_on_gpu) {
    folder.write_stages(variant, {"asm"});
  }
}

}  // namespace frit::frontend
