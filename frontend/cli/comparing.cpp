// The commands that look for a mismatch. What is compiled depends on the inputs' strides and on
// which are frozen, and files of tensors say neither, so here the graph does.

#include <frit/frit.h>

#include <algorithm>
#include <filesystem>
#include <iostream>

#include "frontend/cli/commands.h"
#include "frontend/cli/inputs.h"
#include "frontend/cli/minimize.h"
#include "frontend/cli/progress.h"
#include "frontend/compare/compare.h"
#include "frontend/compare/compare_values.h"
#include "frontend/compare/graph_run.h"
#include "ir/types/layout.h"
#include "runtime/eager/elements.h"

namespace frit::cli {
namespace {

using detail::ModelAccess;
using detail::ModelState;
using detail::Reproducer;
using runtime::Array;

/// A contiguous array of the declared sizes takes the declared strides, if its values fit them.
Array as_declared(Array array, ir::TensorType type) {
  type.offset = 0;
  const ir::TensorType given = array.type();
  if (!ir::is_contiguous(given)) {
    return array;
  }
  // Safetensors has no c128.
  if (type.dtype == DType::c128 && given.dtype == DType::f64 &&
      given.sizes == ir::as_parts(type).sizes) {
    array = array.view(ir::TensorType::contiguous(type.dtype, type.sizes));
  }
  if (array.dtype != type.dtype || array.type().sizes != type.sizes ||
      frontend::has_strides_of(type, array)) {
    return array;
  }
  const Array copy = frontend::copy_as(type, array);
  return frontend::compare_values(array, copy, {0, 0}, {}).mismatches == 0 ? copy : array;
}

/// A model, and a value for each of its arguments.
class ModelCall {
 public:
  /// The arguments that `give` leaves out get random values.
  ModelCall(frontend::ModelFile file, const Request& request,
            const std::function<Given(const ModelState&)>& give)
      : request_(request), model_(model_of(file, request)) {
    std::vector<std::int64_t> examples(file.saved.symbols.size());
    std::ranges::transform(file.saved.symbols, examples.begin(), &ir::SavedSymbol::example);
    const std::vector<ir::Interface::Input> arguments = state().arguments;
    Given given = give(state());
    for (std::size_t index = 0; index < given.size(); ++index) {
      if (arguments[index].placeholder && given[index] && given[index]->is_tensor()) {
        const ir::TensorType type =
            frontend::evaluated(state().type_of(arguments[index]), examples);
        given[index] =
            frontend::make_tensor(as_declared(frontend::array_of(given[index]->tensor()), type));
      }
    }
    given = with_random_inputs(state(), given, request.seed.value_or(0));

    Given rest;
    for (std::size_t index = 0; index < given.size(); ++index) {
      if (arguments[index].weight && given[index] && given[index]->is_tensor()) {
        file.weights[*arguments[index].placeholder] = frontend::array_of(given[index]->tensor());
      } else {
        rest.push_back(given[index]);
      }
    }
    model_ = model_of(std::move(file), request);
    arguments_ = state().leaves_of(rest);
  }

  explicit ModelCall(const Request& request)
      : ModelCall(frontend::read_model(request.graph), request,
                  [&](const ModelState& model) { return load_inputs(model, request.inputs); }) {}

  /// The call that the reproducer would give if it were saved and read back.
  ModelCall(const Reproducer& reproducer, const Request& request)
      : ModelCall({ir::from_json(reproducer.to_json()),
                   std::vector<std::optional<Array>>(reproducer.inputs.size())},
                  request, [&](const ModelState& /*model*/) {
                    Given given;
                    for (const Array& input : reproducer.inputs) {
                      const Array stored =
                          runtime::eager::allocate_contiguous(input.dtype, input.sizes);
                      runtime::eager::copy_elements(stored, input);
                      given.emplace_back(frontend::make_tensor(stored));
                    }
                    return given;
                  }) {}

  /// Inputs that eager and compiled both refuse are bad input, and no evidence of a match.
  [[nodiscard]] Report compare(double search_seconds = frontend::default_search_seconds) const {
    manual_seed(request_.seed.value_or(0));
    const auto prepare = [this] {
      return state().function.cache().prepare(state().body, arguments_);
    };
    Report report = frontend::compare_variant(prepare, state().body, arguments_, request_.tolerance,
                                              request_.threads, search_seconds);
    if (!report.shared_error.empty()) {
      fail(Error::Kind::argument, "{}", report.shared_error);
    }
    return report;
  }

  /// For a graph that the compiler refuses, which leaves no variant. Its sizes become constant.
  [[nodiscard]] Reproducer traced() const {
    const ir::SymbolScope scope;
    frontend::Trace trace;
    Reproducer reproducer{{trace.finish(state().body(arguments_).tensors)}};
    frontend::SpareNumbers spare;
    const frontend::Inputs inputs(trace.sources(), {}, spare);
    for (const Array* array : inputs.arrays) {
      reproducer.inputs.push_back(*array);
    }
    reproducer.frozen.resize(reproducer.inputs.size());
    return reproducer;
  }

 private:
  [[nodiscard]] const ModelState& state() const { return ModelAccess::state(model_); }

  const Request& request_;
  Model model_;
  detail::Leaves arguments_;
};

Report compare_with_progress(const ModelCall& call) {
  const Progress progress("comparing");
  return call.compare();
}

/// Fails before any time is spent.
void check_destinations(const Request& request) {
  std::vector<std::string> sources = request.inputs;
  sources.push_back(request.graph);
  const std::string& graph = request.outputs.front();
  for (const std::string& path : {graph, detail::inputs_path_for(graph)}) {
    for (const std::string& source : sources) {
      if (std::error_code missing; std::filesystem::equivalent(path, source, missing)) {
        fail(Error::Kind::argument,
             "minimize would replace {}, which it reads; choose another --output", path);
      }
    }
  }
  detail::check_reproducer_paths(graph);
}

std::string describe_size(const Reproducer& reproducer) {
  const ir::Graph& graph = reproducer.saved.graph;
  std::int64_t elements = 0;
  for (const Array& input : reproducer.inputs) {
    elements += input.numel();
  }
  return fmt::format("nodes {}, outputs {}, inputs {}, input elements {}",
                     graph.nodes().size() - graph.inputs().size() - 1, graph.outputs().size(),
                     graph.inputs().size(), elements);
}

std::string shell_word(const std::string& text) {
  const auto is_plain = [](unsigned char byte) {
    return std::isalnum(byte) != 0 || std::string_view("._-/").find(byte) != std::string_view::npos;
  };
  if (std::ranges::all_of(text, is_plain)) {
    return text;
  }
  std::string word = "'";
  for (const char byte : text) {
    word += byte == '\'' ? std::string("'\\''") : std::string(1, byte);
  }
  return word + "'";
}

std::string compare_line(const Request& request) {
  std::string line = "frit compare " + shell_word(request.graph);
  for (const std::string& input : request.inputs) {
    line += " -i " + shell_word(input);
  }
  if (const std::optional<double> bound = request.tolerance.absolute) {
    line += fmt::format(" --atol {}", *bound);
  }
  if (const std::optional<double> bound = request.tolerance.relative) {
    line += fmt::format(" --rtol {}", *bound);
  }
  line += request.threads != 0 ? fmt::format(" --threads {}", request.threads) : "";
  return request.static_sizes ? line + " --static" : line;
}

}  // namespace

ExitStatus compare_command(const Request& request) {
  const Report report = compare_with_progress(ModelCall(request));
  std::cout << report;
  return report.ok() ? success : mismatch;
}

ExitStatus minimize_command(const Request& request) {
  check_destinations(request);
  const ModelCall call(request);
  const Report first = compare_with_progress(call);
  if (first.ok()) {
    fail(Error::Kind::argument,
         "{}: compiled matches eager on these inputs, so there is nothing to minimize",
         request.graph);
  }

  const Reproducer start = first.reproducer != nullptr ? *first.reproducer : call.traced();
  std::optional<Progress> progress("minimizing");
  const auto fails = [&](const Reproducer& candidate) {
    const Report report = ModelCall(candidate, request).compare(0);
    // Minimising must not turn wrong values into an error, nor an error into wrong values.
    const bool is_alike = !report.ok() && report.problems.empty() == first.problems.empty();
    if (is_alike) {
      progress->show("minimizing: " + describe_size(candidate));
    }
    return is_alike;
  };
  const Minimized result = minimize(start, fails, request.time_limit);
  if (!fails(result.smallest)) {
    fail(Error::Kind::unsupported,
         "{}: it differs from eager, but not once it is saved as a plain graph", request.graph);
  }
  progress.reset();

  Request saved = request;
  saved.graph = request.outputs.front();
  saved.inputs.assign(result.smallest.inputs.empty() ? 0 : 1, detail::inputs_path_for(saved.graph));
  // Any lines of source come from a file in which the user chose to keep them.
  result.smallest.save(saved.graph, /*sources=*/true);
  std::cout << compare_with_progress(ModelCall(saved))
            << fmt::format("\nbefore  {}\nafter   {}\ntrials  {}{}\n{}\n", describe_size(start),
                           describe_size(result.smallest), result.trials,
                           result.is_finished ? "" : ", when the time ran out",
                           compare_line(saved));
  return success;
}

}  // namespace frit::cli
