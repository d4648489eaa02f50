// Runs a model that frit.export wrote, with no Python or libtorch, and checks it against PyTorch's
// outputs. `make deploy` prepares both files for two published models, and runs this.

#include <frit/frit.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

using frit::Tensor;

/// Of the largest error, as a share of the largest magnitude.
constexpr double tolerance = 1e-4;
constexpr int timed_calls = 5;

double milliseconds(const auto& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  return time.count();
}

/// The file names the tensors of a case "0.input_ids", "0.logits" and so on.
bool check_case(const frit::Model& model, const frit::NamedTensors& cases,
                const std::string& prefix) {
  frit::NamedTensors inputs;
  for (const std::string& name : model.input_names()) {
    inputs[name] = cases.at(prefix + name);
  }
  std::vector<Tensor> outputs;
  const auto call = [&] { outputs = model(inputs); };
  const double first = milliseconds(call);
  double best = first;
  for (int round = 0; round < timed_calls; ++round) {
    best = std::min(best, milliseconds(call));
  }

  std::cout << "  " << inputs.begin()->second.sizes() << ": first call " << first << " ms, then "
            << best << " ms";
  bool matches = true;
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    const std::string name = model.output_names()[index];
    const Tensor& expected = cases.at(prefix + name);
    const double error = (amax(abs(outputs[index] - expected)) / amax(abs(expected))).item();
    matches = matches && outputs[index].sizes() == expected.sizes() && error <= tolerance;
    std::cout << "; " << name << " within " << error;
  }
  std::cout << (matches ? "\n" : "  MISMATCH\n");
  return matches;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) {
    throw std::runtime_error("usage: run_exported MODEL.frit CASES.safetensors");
  }
  std::cout.precision(4);
  frit::Model model;
  const double loading = milliseconds([&] { model = frit::load(argv[1]); });
  std::cout << argv[1] << ": loaded in " << loading << " ms\n";

  const frit::NamedTensors cases = frit::load_safetensors(argv[2]);
  bool all_match = true;
  for (int number = 0;; ++number) {
    const std::string prefix = std::to_string(number) + ".";
    if (number > 0 && !cases.contains(prefix + model.output_names().at(0))) {
      break;
    }
    all_match = check_case(model, cases, prefix) && all_match;
  }

  const frit::Stats stats = model.stats();
  std::cout << "  " << stats.compiles << " compile(s) in " << 1e3 * stats.compile_seconds << " ms; "
            << stats.kernels << " kernels a call\n";
  return all_match && stats.eager_calls == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
