#include <fmt/core.h>
#include <frit/frit.h>
#include <malloc.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <chrono>
#include <climits>
#include <iostream>
#include <limits>
#include <thread>

#include "matmuls.h"
#include "workloads.h"

namespace frit::bench {
namespace {

using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::duration<double, std::milli>;

struct Settings {
  std::vector<std::string> only;
  Options options;
  std::string stage;
  int rounds = 7;
  bool unchecked = false;
};

/// So that no call is timed on page faults.
void keep_freed_memory() {
  mallopt(M_TRIM_THRESHOLD, INT_MAX);
  mallopt(M_MMAP_MAX, 0);
}

/// The median call of one turn, which starts with the threads at rest.
double time_turn(const std::function<void()>& call) {
  std::this_thread::sleep_for(Milliseconds(20));
  std::vector<double> times;
  double total = 0;
  while (times.size() < 3 || total < 50) {
    const Clock::time_point start = Clock::now();
    call();
    times.push_back(Milliseconds(Clock::now() - start).count());
    total += times.back();
  }
  std::ranges::sort(times);
  return (times[times.size() / 2] + times[(times.size() - 1) / 2]) / 2;
}

/// False if compiled and eager differ.
bool measure(const Workload& workload, const Settings& settings) {
  manual_seed(0);
  const Work work = workload.make();
  const auto compiled = compile(work.function, settings.options);
  compiled.prepare(work.arguments);
  if (!settings.stage.empty()) {
    std::cout << "== " << workload.name << " ==\n" << compiled.dump(settings.stage);
    return true;
  }
  if (!settings.unchecked) {
    const Report report = compare(compiled, work.arguments);
    if (!report.ok() || !report.shared_error.empty()) {
      std::cout << workload.name << " failed its check against eager:\n" << report;
      return false;
    }
  }

  double best = std::numeric_limits<double>::infinity();
  for (int round = 0; round < settings.rounds; ++round) {
    best = std::min(best, time_turn([&] { compiled(work.arguments); }));
  }
  const Stats stats = compiled.stats();
  std::cout << fmt::format("{:16}{:10.3f}{:9}{:12.1f}{}\n", workload.name, best, stats.kernels,
                           1e3 * stats.compile_seconds, settings.unchecked ? "  unchecked" : "")
            << std::flush;
  return true;
}

int run(const Settings& settings) {
  keep_freed_memory();
  // Starting LLVM and the threads is no workload's cost.
  compile([](const Tensor& x) { return cos(x) + 1; })(randn({99}));
  if (settings.stage.empty()) {
    std::cout << fmt::format("{:16}{:>10}{:>9}{:>12}\n", "workload", "ms", "kernels", "compile ms");
  }
  bool all_match = true;
  for (const Workload& workload : all_workloads()) {
    if (settings.only.empty() || std::ranges::count(settings.only, workload.name) > 0) {
      all_match = measure(workload, settings) && all_match;
    }
  }
  return all_match ? 0 : 1;
}

}  // namespace
}  // namespace frit::bench

int main(int argc, char** argv) try {
  std::vector<std::string> names;
  for (const frit::bench::Workload& workload : frit::bench::all_workloads()) {
    names.push_back(workload.name);
  }

  frit::bench::Settings settings;
  CLI::App app("Checks each workload against eager, then gives the median call of its best turn.");
  app.add_option("--only", settings.only, "Workloads, separated by commas")
      ->delimiter(',')
      ->check(CLI::IsMember(names));
  app.add_flag("--dynamic", settings.options.dynamic, "Compile with symbolic sizes");
  app.add_option("--threads", settings.options.threads, "Threads to run on; by default, all")
      ->check(CLI::PositiveNumber);
  app.add_option("--rounds", settings.rounds, "Turns of 50 ms")->check(CLI::PositiveNumber);
  app.add_option("--dump", settings.stage, "Print this stage, and time nothing");
  app.add_flag("--unchecked", settings.unchecked, "Skip the check, to keep eager out of a profile");
  bool times_matmuls = false;
  app.add_flag("--products", times_matmuls, "Time matmuls and convolutions instead");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (times_matmuls) {
    frit::bench::time_matmuls(settings.options.threads);
    return 0;
  }
  return frit::bench::run(settings);
} catch (const frit::Error& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
