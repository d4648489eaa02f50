#include "frontend/cli/commands.h"

#include <frit/frit.h>

#include <algorithm>
#include <chrono>
#include <iostream>

#include "frontend/cli/inputs.h"
#include "frontend/replay.h"
#include "ir/json.h"
#include "runtime/file.h"

namespace frit::cli {
namespace {

using Tensors = std::vector<Tensor>;

ir::SavedGraph load_graph(const std::string& path) {
  const std::string text = runtime::read_text(path, ir::max_json_bytes);
  ir::SavedGraph saved;
  runtime::with_path(path, [&] { saved = ir::from_json(text); });
  return saved;
}

/// The axes that are symbolic in the file stay so.
Options options_for(const ir::Graph& graph, const Request& request) {
  Options options{.threads = request.threads};
  for (std::size_t index = 0; index < graph.inputs().size() && !request.static_sizes; ++index) {
    const ir::TensorType& type = graph.type_of(graph.inputs()[index]);
    DynamicAxes symbolic{index};
    for (std::int64_t axis = 0; axis < type.rank(); ++axis) {
      if (!type.sizes[axis].is_constant()) {
        symbolic.axes.push_back(axis);
      }
    }
    options.dynamic_axes.push_back(symbolic);
  }
  return options;
}

/// A graph file as a function, eager and compiled.
struct GraphFunction {
  explicit GraphFunction(const Request& request)
      : saved(load_graph(request.graph)),
        compiled([this](const Tensors& inputs) { return eager(inputs); },
                 options_for(saved.graph, request)) {
    manual_seed(request.seed);
  }
  GraphFunction(const GraphFunction&) = delete;
  GraphFunction& operator=(const GraphFunction&) = delete;

  [[nodiscard]] Tensors eager(const Tensors& inputs) const {
    return frontend::run_graph(saved.graph, inputs, example_symbols(saved), saved.guards);
  }

  [[nodiscard]] Tensors given_or_random_inputs(const Request& request) const {
    return with_random_inputs(saved, load_inputs(saved.graph, request.inputs), request.seed);
  }

  ir::SavedGraph saved;
  Compiled<Tensors(Tensors)> compiled;
};

bool is_safetensors(const std::string& path) {
  return path.ends_with(".safetensors");
}

void check_output_paths(const std::vector<std::string>& paths, std::size_t results) {
  const auto bundles = std::ranges::count_if(paths, is_safetensors);
  const bool fits = bundles > 0 ? paths.size() == 1 : paths.empty() || paths.size() == results;
  if (!fits) {
    fail(Error::Kind::argument,
         "--output takes one .safetensors file, or a .npy file for each of the graph's {} outputs",
         results);
  }
}

void write_results(const std::vector<std::string>& paths, const Tensors& results) {
  NamedTensors bundle;
  for (std::size_t index = 0; index < results.size(); ++index) {
    const std::string name = fmt::format("output{}", index);
    if (paths.empty()) {
      std::cout << name << ": " << results[index] << '\n';
    } else if (is_safetensors(paths.front())) {
      bundle.emplace(name, results[index]);
    } else {
      save_npy(paths[index], results[index]);
    }
  }
  if (!paths.empty() && is_safetensors(paths.front())) {
    save_safetensors(paths.front(), bundle);
  }
}

double median_milliseconds(double seconds, const std::function<void()>& call) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> times;
  double total = 0;
  while (times.size() < 3 || total < seconds) {
    const Clock::time_point start = Clock::now();
    call();
    times.push_back(std::chrono::duration<double>(Clock::now() - start).count());
    total += times.back();
  }
  std::ranges::sort(times);
  return 1e3 * times[times.size() / 2];
}

/// Inputs that eager and compiled both refuse are bad input, and no evidence of a match.
Report compare_or_raise(const GraphFunction& function, const Tensors& inputs,
                        const Tolerance& tolerance) {
  Report report = compare(tolerance, function.compiled, inputs);
  if (!report.shared_error.empty()) {
    fail(Error::Kind::argument, "{}", report.shared_error);
  }
  return report;
}

}  // namespace

ExitStatus run_command(const Request& request) {
  const GraphFunction function(request);
  const ir::Graph& graph = function.saved.graph;
  check_output_paths(request.outputs, graph.outputs().size());
  const Tensors inputs = load_inputs(graph, request.inputs);
  require_inputs(graph, inputs);
  write_results(request.outputs,
                request.eager ? function.eager(inputs) : function.compiled(inputs));
  return success;
}

ExitStatus compare_command(const Request& request) {
  const GraphFunction function(request);
  const Report report =
      compare_or_raise(function, function.given_or_random_inputs(request), request.tolerance);
  std::cout << report;
  return report.ok() ? success : mismatch;
}

ExitStatus dump_command(const Request& request) {
  const GraphFunction function(request);
  function.compiled.prepare(function.given_or_random_inputs(request));
  const std::string text = function.compiled.dump(request.stage);
  if (request.outputs.empty()) {
    std::cout << text;
  } else {
    runtime::write_text(request.outputs.front(), text);
  }
  return success;
}

ExitStatus bench_command(const Request& request) {
  const GraphFunction function(request);
  const Tensors inputs = function.given_or_random_inputs(request);
  if (const Report report = compare_or_raise(function, inputs, request.tolerance); !report.ok()) {
    std::cout << report;
    return mismatch;
  }
  const double time = median_milliseconds(request.seconds, [&] { function.compiled(inputs); });
  const Stats stats = function.compiled.stats();
  std::cout << fmt::format("call     {:10.3f} ms (median)\n", time)
            << fmt::format("kernels  {:10}\n", stats.kernels)
            << fmt::format("compile  {:10.3f} ms\n", 1e3 * stats.compile_seconds);
  for (const Stats::Phase& phase : stats.phases) {
    std::cout << fmt::format("         {:10.3f} ms {}\n", 1e3 * phase.seconds, phase.name);
  }
  return success;
}

}  // namespace frit::cli
