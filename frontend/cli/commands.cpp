#include "frontend/cli/commands.h"

#include <frit/frit.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <iostream>
#include <set>

#include "frontend/cli/inputs.h"
#include "frontend/cli/progress.h"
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
  std::set<std::filesystem::path> targets;
  for (const std::string& path : paths) {
    const std::string suffix = std::filesystem::path(path).extension();
    if (!suffix.empty() && suffix != ".npy" && !is_safetensors(path)) {
      fail(Error::Kind::argument, "{}: --output writes .npy and .safetensors files, but not {}",
           path, suffix);
    }
    runtime::check_writable(path);
    std::error_code missing;
    const auto target = std::filesystem::weakly_canonical(std::filesystem::absolute(path), missing);
    if (!std::filesystem::is_other(target, missing) && !targets.insert(target).second) {
      fail(Error::Kind::argument, "{}: --output names this file twice", path);
    }
  }
}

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

void write_results(const std::vector<std::string>& paths, const std::vector<std::string>& names,
                   const Tensors& results) {
  NamedTensors bundle;
  for (std::size_t index = 0; index < results.size(); ++index) {
    const std::string& name = names[index];
    if (paths.empty()) {
      std::cout << name << ": " << results[index] << '\n';
    } else if (is_safetensors(paths.front())) {
      if (!bundle.emplace(name, results[index]).second) {
        fail(Error::Kind::argument, "two outputs are named '{}'; save them as .npy files", name);
      }
    } else {
      save_npy(paths[index], results[index]);
    }
  }
  if (!paths.empty() && is_safetensors(paths.front())) {
    save_safetensors(paths.front(), bundle);
  }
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
  check_output_paths(request.outputs, names.size());
  const Given given = load_inputs(function.state, request.inputs);
  require_inputs(function.state, given);
  const auto call = [&] {
    return request.eager ? function.eager(given)
                         : function.compiled(by_name(function.state, given));
  };
  write_results(request.outputs, names, with_progress("running", call));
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

}  // namespace frit::cli
