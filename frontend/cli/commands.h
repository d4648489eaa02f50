#pragma once

#include <frit/model.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "frontend/model/model_file.h"
#include "runtime/io/command_files.h"

namespace frit::cli {

using runtime::ExitStatus;
using enum runtime::ExitStatus;

/// What the command line says. Each command reads the part that it offers.
struct Request {
  std::string graph;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::string stage = "graph";
  std::string target = "host";
  std::string name;
  Tolerance tolerance;
  /// Without a seed, `run` draws anew each time, and the commands that check or time use 0.
  std::optional<std::uint64_t> seed;
  int threads = 0;
  double seconds = 0.5;
  double time_limit = 60;
  bool static_sizes = false;
  bool eager = false;
  bool freeze = true;
};

/// Loads the file as a model, with the options that the request asks for.
Model model_of(frontend::ModelFile file, const Request& request);

ExitStatus info_command(const Request& request);
ExitStatus run_command(const Request& request);
ExitStatus compare_command(const Request& request);
ExitStatus minimize_command(const Request& request);
ExitStatus dump_command(const Request& request);
ExitStatus explain_command(const Request& request);
ExitStatus bench_command(const Request& request);
ExitStatus build_command(const Request& request);

}  // namespace frit::cli
