#include "frontend/cli/commands.h"

#include <frit/frit.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <iostream>

#include "frontend/aot/build.h"
#include "frontend/cli/inputs.h"
#include "frontend/cli/progress.h"
#include "frontend/dispatch/access.h"
#include "runtime/io/file.h"
#include "runtime/io/file_kinds.h"

namespace frit::cli {
namespace {

using Tensors = std::vector<Tensor>;

/// A model or a graph file as a function, eager and compiled.
struct GraphFunction {
  explicit GraphFunction(const Request& request)
      : compiled(model_of(frontend::read_model(request.graph), request)),
        state(detail::ModelAccess::state(compiled)) {
    if (request.seed) {
      manual_seed(*request.seed);
    }
  }

  [[nodiscard]] Tensors eager(const Given& given) const {
    return state.outputs_of(state.body(state.leaves_of(given)));
  }

  [[nodiscard]] Model::Inputs given_or_random_inputs(const Request& request) const {
    const std::uint64_t seed = request.seed.value_or(0);
    manual_seed(seed);
    return by_name(state, with_random_inputs(state, load_inputs(state, request.inputs), seed));
  }

  Model compiled;
  const detail::ModelState& state;
};

void check_stage_path(const std::string& path, const std::string& stage) {
  if (stage == "html") {
    runtime::refuse_foreign_suffix(path, "a web page", {".html", ".htm"});
  } else if (stage == "json") {
    runtime::refuse_foreign_suffix(path, "a graph as JSON", {".json", ".txt"});
  } else if (stage == "dot") {
    runtime::refuse_foreign_suffix(path, "a graph in DOT", {".dot", ".txt"});
  } else {
    runtime::refuse_foreign_suffix(path, "plain text", {".txt"});
  }
  runtime::check_writable(path);
}

double median_milliseconds(double seconds, const std::function<void()>& call) {
  const Progress progress("timing calls");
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
Report compare_or_raise(const GraphFunction& function, const Model::Inputs& inputs,
                        const Tolerance& tolerance) {
  const Progress progress("compiling, and checking against eager");
  Report report = compare(tolerance, function.compiled, inputs);
  if (!report.shared_error.empty()) {
    fail(Error::Kind::argument, "{}", report.shared_error);
  }
  return report;
}

}  // namespace

Model model_of(frontend::ModelFile file, const Request& request) {
  Options options{.threads = request.threads};
  const auto has_symbols = [](const ir::Shape& sizes) {
    return !std::ranges::all_of(sizes, &ir::SymInt::is_constant);
  };
  for (const ir::ValueId input : file.saved.graph.inputs()) {
    if (request.static_sizes && has_symbols(file.saved.graph.type_of(input).sizes)) {
      // Any marks take the place of the file's, and this one marks nothing.
      options.dynamic_axes = {DynamicAxes{}};
    }
  }
  return detail::ModelAccess::make(std::move(file), std::move(options));
}

ExitStatus info_command(const Request& request) {
  std::cout << model_of(frontend::read_model_outline(request.graph), request).info();
  return success;
}

ExitStatus run_command(const Request& request) {
  const GraphFunction function(request);
  const std::vector<std::string> names = function.compiled.output_names();
  runtime::check_output_paths(request.outputs, names.size());
  const Given given = load_inputs(function.state, request.inputs);
  require_inputs(function.state, given);
  const auto call = [&] {
    return request.eager ? function.eager(given)
                         : function.compiled(by_name(function.state, given));
  };
  std::vector<runtime::Array> results;
  for (const Tensor& result : with_progress("running", call)) {
    results.push_back(frontend::array_of(result));
  }
  runtime::write_outputs(request.outputs, names, results);
  return success;
}

ExitStatus dump_command(const Request& request) {
  for (const std::string& path : request.outputs) {
    check_stage_path(path, request.stage);
  }
  const GraphFunction function(request);
  const std::string text = with_progress("compiling", [&] {
    function.compiled.prepare(function.given_or_random_inputs(request));
    return function.compiled.dump(request.stage);
  });
  if (request.outputs.empty()) {
    std::cout << text;
  } else {
    runtime::write_text(request.outputs.front(), text);
  }
  return success;
}

ExitStatus explain_command(const Request& request) {
  check_stage_path(request.outputs.front(), "html");
  Progress progress("loading");
  const GraphFunction function(request);
  const Model::Inputs inputs = function.given_or_random_inputs(request);
  progress.show("compiling and timing");
  profile(function.compiled, inputs);
  progress.show("writing the page");
  runtime::write_text(request.outputs.front(), function.compiled.dump("html"));
  return success;
}

ExitStatus bench_command(const Request& request) {
  const GraphFunction function(request);
  const Model::Inputs inputs = function.given_or_random_inputs(request);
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
  const Profile steps =
      with_progress("timing each step", [&] { return profile(function.compiled, inputs); });
  std::cout << '\n' << steps;
  return success;
}

ExitStatus build_command(const Request& request) {
  detail::ModelState model(frontend::read_model(request.graph),
                           {.threads = request.threads, .freeze = request.freeze}, Device());
  const Given given = load_inputs(model, request.inputs);
  const std::string stem = std::filesystem::path(request.graph).stem();
  const frontend::aot::BuildOptions options{.name = request.name.empty() ? stem : request.name,
                                            .target = request.target,
                                            .examples = example_symbols(model, given),
                                            .fixes_sizes = request.static_sizes,
                                            .threads = request.threads};
  const std::string warning = with_progress(
      "compiling", [&] { return frontend::aot::build(model, request.outputs.front(), options); });
  if (!warning.empty()) {
    std::cerr << "frit: warning: " << warning << '\n';
  }
  return success;
}

}  // namespace frit::cli
