#pragma once

#include <frit/compare.h>

#include <cstdint>
#include <string>
#include <vector>

namespace frit::cli {

enum ExitStatus : std::uint8_t { success = 0, mismatch = 1, bad_input = 2, internal_fault = 3 };

/// What the command line says. Each command reads the part that it offers.
struct Request {
  std::string graph;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::string stage = "graph";
  Tolerance tolerance;
  std::uint64_t seed = 0;
  int threads = 0;
  double seconds = 0.5;
  bool static_sizes = false;
  bool eager = false;
};

ExitStatus run_command(const Request& request);
ExitStatus compare_command(const Request& request);
ExitStatus dump_command(const Request& request);
ExitStatus bench_command(const Request& request);

}  // namespace frit::cli
