// Wraps the pointwise half of an LSTM cell, checks it, times it, and shows what frit made of it.
// Name a stage (graph, decomposed, loops, llvm, asm, json or dot) to see all of that alone.

#include <frit/frit.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <limits>
#include <sstream>
#include <string>
#include <tuple>

namespace {

using frit::Tensor;

std::tuple<Tensor, Tensor> lstm_cell(const Tensor& gates, const Tensor& cell) {
  const auto parts = frit::unsafe_chunk(gates, 4, 1);
  const Tensor enter = frit::sigmoid(parts[0]);
  const Tensor keep = frit::sigmoid(parts[1]);
  const Tensor candidate = frit::tanh(parts[2]);
  const Tensor show = frit::sigmoid(parts[3]);
  const Tensor next_cell = keep * cell + enter * candidate;
  return {show * frit::tanh(next_cell), next_cell};
}

double best_milliseconds(int calls, const auto& function) {
  using Clock = std::chrono::steady_clock;
  double best = std::numeric_limits<double>::infinity();
  for (int call = 0; call < calls; ++call) {
    const Clock::time_point start = Clock::now();
    function();
    best = std::min(best, std::chrono::duration<double, std::milli>(Clock::now() - start).count());
  }
  return best;
}

/// Leaves out the assembler's directives, and with them the tables of constants.
std::string instructions_of(const std::string& assembly) {
  std::istringstream lines(assembly);
  std::string instructions;
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("\t.") && !line.starts_with(".LCPI")) {
      instructions += line + '\n';
    }
  }
  return instructions;
}

void show(const std::string& title, const std::string& text, int max_lines) {
  std::cout << "\n== " << title << " ==\n";
  std::istringstream lines(text);
  int count = 0;
  for (std::string line; std::getline(lines, line);) {
    if (++count <= max_lines) {
      std::cout << line << '\n';
    }
  }
  if (count > max_lines) {
    std::cout << "... and " << count - max_lines << " more lines\n";
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const auto compiled = frit::compile(lstm_cell);
  frit::manual_seed(0);
  const Tensor gates = frit::randn({256, 4096});
  const Tensor cell = frit::randn({256, 1024});
  compiled.prepare(gates, cell);
  if (argc > 1) {
    std::cout << compiled.dump(argv[1]);
    return 0;
  }

  show("The traced graph", compiled.dump("graph"), 30);
  show("The fused loops", compiled.dump("loops"), 40);
  show("The machine code", instructions_of(compiled.dump("asm")), 40);

  const frit::Report report = frit::compare(compiled, gates, cell);
  std::cout << "\n== Compiled against eager ==\n" << report;

  const frit::Stats stats = compiled.stats();
  std::cout.precision(3);
  std::cout << "\n== Time ==\n"
            << "compile   " << 1e3 * stats.compile_seconds << " ms, into " << stats.kernels
            << " kernel(s)\n"
            << "compiled  " << best_milliseconds(200, [&] { compiled(gates, cell); })
            << " ms a call\n"
            << "eager     " << best_milliseconds(3, [&] { lstm_cell(gates, cell); })
            << " ms a call (a plain reference, not built for speed)\n";
  return report.ok() ? 0 : 1;
} catch (const frit::Error& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
