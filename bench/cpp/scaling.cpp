// How compile time grows with the size of a graph, for graphs of several shapes.

#include <fmt/core.h>
#include <frit/frit.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <bit>
#include <chrono>
#include <cstdlib>
#include <iostream>
#include <limits>

namespace frit::bench {
namespace {

using Tensors = std::vector<Tensor>;
using Clock = std::chrono::steady_clock;

constexpr int width = 16;

/// A graph of about so many nodes.
struct Shape {
  std::string name;
  int (*inputs)(int nodes);
  Tensors (*function)(const Tensors& inputs, int nodes);
};

/// Its steps follow the Thue-Morse sequence, which has no repeat that could be rolled into a loop.
Tensors chain(const Tensors& inputs, int nodes) {
  Tensor x = inputs[0];
  for (int step = 0; step < nodes / 2; ++step) {
    x = x * inputs[1] + inputs[std::popcount(static_cast<unsigned>(step)) % 2];
  }
  return {x};
}

/// No two of its kernels are the same, so all of it goes through LLVM.
Tensors varied_chain(const Tensors& inputs, int nodes) {
  Tensor x = inputs[0];
  for (int step = 0; step < nodes / 3; ++step) {
    x = x * inputs[1] + step;
  }
  return {x};
}

Tensors view_chain(const Tensors& inputs, int nodes) {
  Tensor x = inputs[0] * inputs[1];
  for (int step = 0; step < nodes / 4; ++step) {
    x = reshape(transpose(reshape(transpose(x, 0, 1), {width * 2, -1}), 0, 1), {width, width});
  }
  return {x + inputs[0]};
}

/// One value feeds every branch, and the branches are all alive before any is summed.
Tensors fan(const Tensors& inputs, int /*nodes*/) {
  const Tensor shared = exp(inputs[0]);
  Tensors branches;
  for (const Tensor& input : inputs) {
    branches.push_back(sum(shared * input, 0));
  }
  Tensor total = branches[0];
  for (const Tensor& branch : branches) {
    total = total + branch;
  }
  return {total};
}

Tensors layers(const Tensors& inputs, int /*nodes*/) {
  Tensor x = inputs[0];
  for (const Tensor& weight : inputs) {
    x = softmax(x + relu(matmul(layer_norm(x, {width}), weight)), -1);
  }
  return {x};
}

Tensors many_outputs(const Tensors& inputs, int /*nodes*/) {
  Tensors outputs;
  for (const Tensor& input : inputs) {
    outputs.push_back(input * input + inputs[0]);
  }
  return outputs;
}

/// As an optimiser does.
Tensors written_inputs(const Tensors& inputs, int /*nodes*/) {
  for (std::size_t index = 1; index < inputs.size(); ++index) {
    inputs[index] += inputs[0];
  }
  return {};
}

Tensors written_rows(const Tensors& inputs, int nodes) {
  for (int step = 0; step < nodes / 4; ++step) {
    select(inputs[0], 0, step % width) += select(inputs[1], 0, step % width);
  }
  return {};
}

/// A recurrence that is unrolled over the steps of a sequence.
Tensors unrolled_loop(const Tensors& inputs, int nodes) {
  const Tensor sequence = repeat(inputs[0], {nodes / 4, 1});
  Tensors states{inputs[0]};
  for (int step = 0; step < nodes / 4; ++step) {
    const Tensor item = narrow(sequence, 0, step * width, width);
    states.push_back(tanh(matmul(states.back(), inputs[1]) + item));
  }
  return {stack(states)};
}

std::vector<Shape> all_shapes() {
  const auto two = [](int /*nodes*/) { return 2; };
  return {
      {"chain", two, chain},
      {"varied_chain", two, varied_chain},
      {"view_chain", two, view_chain},
      {"fan", [](int nodes) { return nodes / 4; }, fan},
      {"layers", [](int nodes) { return nodes / 6; }, layers},
      {"many_outputs", [](int nodes) { return nodes / 3; }, many_outputs},
      {"written_inputs", [](int nodes) { return nodes / 3; }, written_inputs},
      {"written_rows", two, written_rows},
      {"unrolled_loop", two, unrolled_loop},
  };
}

struct Settings {
  std::vector<std::string> only;
  std::vector<int> nodes = {1'000, 10'000, 100'000};
  int rounds = 3;
  bool phases = false;
};

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// The seconds that it takes to compile, call, dump and drop the function.
double time_once(const Shape& shape, int nodes, const Settings& settings) {
  Tensors inputs(shape.inputs(nodes));
  std::ranges::generate(inputs, [] { return full({width, width}, 0.5); });
  const Clock::time_point start = Clock::now();
  {
    const auto compiled =
        compile([&](const Tensors& given) { return shape.function(given, nodes); });
    compiled(inputs);
    std::vector<Stats::Phase> phases = compiled.stats().phases;
    for (const char* stage : {"graph", "decomposed", "loops", "json", "dot"}) {
      const Clock::time_point dumping = Clock::now();
      static_cast<void>(compiled.dump(stage));
      phases.push_back({fmt::format("dump {}", stage), seconds_since(dumping)});
    }
    if (settings.phases) {
      std::string line = fmt::format("{} of {}:", shape.name, nodes);
      for (const Stats::Phase& phase : phases) {
        line += fmt::format(" {} {:.0f},", phase.name, 1e3 * phase.seconds);
      }
      std::cerr << line << fmt::format(" all {:.0f}\n", 1e3 * seconds_since(start));
    }
  }
  return seconds_since(start);
}

void measure(const Shape& shape, const Settings& settings) {
  std::string line = fmt::format("{:16}", shape.name);
  double before = 0;
  for (const int nodes : settings.nodes) {
    double best = std::numeric_limits<double>::infinity();
    const Clock::time_point start = Clock::now();
    for (int round = 0; round < settings.rounds && seconds_since(start) < 5; ++round) {
      best = std::min(best, time_once(shape, nodes, settings));
    }
    const std::string growth = before > 0 ? fmt::format("({:.1f}x)", best / before) : "";
    line += fmt::format("{:10.0f} {:9}", 1e3 * best, growth);
    before = best;
  }
  std::cout << line << '\n' << std::flush;
}

void run(const Settings& settings) {
  setenv("FRIT_CACHE_MB", "0", 1);
  // Starting LLVM is no graph's cost.
  compile([](const Tensor& x) { return matmul(x, x) + 1; })(randn({width, width}));
  std::string heading = fmt::format("{:16}", "ms, by nodes");
  for (const int nodes : settings.nodes) {
    heading += fmt::format("{:10} {:9}", nodes, "");
  }
  std::cout << heading << '\n';
  for (const Shape& shape : all_shapes()) {
    if (settings.only.empty() || std::ranges::count(settings.only, shape.name) > 0) {
      measure(shape, settings);
    }
  }
}

}  // namespace
}  // namespace frit::bench

int main(int argc, char** argv) try {
  std::vector<std::string> names;
  for (const frit::bench::Shape& shape : frit::bench::all_shapes()) {
    names.push_back(shape.name);
  }

  frit::bench::Settings settings;
  CLI::App app("Times a cold compile, a call, the dumps and the destruction of growing graphs.");
  app.add_option("--only", settings.only, "Shapes of graph, separated by commas")
      ->delimiter(',')
      ->check(CLI::IsMember(names));
  app.add_option("--nodes", settings.nodes, "Sizes of graph, separated by commas")
      ->delimiter(',')
      ->check(CLI::Range(12, 10'000'000));
  app.add_option("--rounds", settings.rounds, "Tries of each, within five seconds")
      ->check(CLI::PositiveNumber);
  app.add_flag("--phases", settings.phases, "Also print the milliseconds of each phase");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  frit::bench::run(settings);
  return 0;
} catch (const frit::Error& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
