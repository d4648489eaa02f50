#include <frit/version.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "frontend/cli/commands.h"
#include "runtime/io/file_kinds.h"

namespace frit::cli {
namespace {

void add_shared_options(CLI::App& command, Request& request) {
  command.add_option("graph", request.graph, "A saved model, or a graph as JSON")
      ->required()
      ->type_name("FILE");
  command
      .add_option("-i,--input", request.inputs,
                  "FILE.npy (in order), NAME=FILE.npy, NAME=NUMBER or FILE.safetensors or FILE.npz "
                  "(by name); "
                  "repeatable")
      ->allow_extra_args(false)
      ->type_name("FILE");
  command.add_flag("--static", request.static_sizes, "Compile for these sizes alone");
  command
      .add_option("--threads", request.threads,
                  "Threads to run on; by default, all that the process may use")
      ->check(CLI::Range(1, 4096));
}

void add_tolerance_options(CLI::App& command, Tolerance& tolerance) {
  command
      .add_option_function<double>(
          "--atol", [&](double bound) { tolerance.absolute = bound; }, "Absolute tolerance")
      ->check(CLI::NonNegativeNumber);
  command
      .add_option_function<double>(
          "--rtol", [&](double bound) { tolerance.relative = bound; }, "Relative tolerance")
      ->check(CLI::NonNegativeNumber);
}

/// ONNX is read by the Python package.
[[noreturn]] void run_in_python(const std::string& command, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), {"python3", "-P", "-m", "frit", command});
  std::vector<char*> pointers(arguments.size() + 1);
  std::ranges::transform(arguments, pointers.begin(),
                         [](std::string& each) { return each.data(); });
  execvp(pointers.front(), pointers.data());
  throw Error(Error::Kind::io, "reading ONNX needs python3, with frit and onnx installed");
}

ExitStatus parse_and_run(int argc, const char* const* argv) {
  CLI::App app("Compiles and runs tensor graphs.", "frit");
  app.set_version_flag("--version", "frit " + std::string(version()));
  app.require_subcommand(1);

  Request request;
  ExitStatus status = success;
  const auto add_command = [&](const char* name, const char* summary, auto* action) {
    CLI::App* command = app.add_subcommand(name, summary);
    add_shared_options(*command, request);
    if (action != build_command) {
      command->add_option("--seed", request.seed,
                          "Seed of random inputs and random ops; by default 0, but none for run");
    }
    command->callback([&, action] { status = action(request); });
    return command;
  };

  CLI::App* run = add_command("run", "Run a graph, and print or save its outputs", run_command);
  run->add_option("-o,--output", request.outputs,
                  "One FILE.npy for each output, or one FILE.safetensors")
      ->allow_extra_args(false)
      ->type_name("FILE");
  run->add_flag("--eager", request.eager, "Run op by op, without compiling");

  CLI::App* compare = add_command(
      "compare", "Check compiled against eager, and find where they part", compare_command);
  add_tolerance_options(*compare, request.tolerance);

  CLI::App* minimize =
      add_command("minimize", "Shrink a graph that differs from eager", minimize_command);
  add_tolerance_options(*minimize, request.tolerance);
  minimize
      ->add_option("-o,--output", request.outputs, "The graph; its inputs go to FILE.safetensors")
      ->required()
      ->expected(1)
      ->allow_extra_args(false)
      ->type_name("FILE.json");
  minimize->add_option("--seconds", request.time_limit, "When to stop trying")
      ->capture_default_str()
      ->check(CLI::Range(0.0, 86400.0));

  CLI::App* dump = add_command("dump", "Show one stage of the compile", dump_command);
  dump->add_option("-s,--stage", request.stage,
                   "graph (the default), decomposed, loops, llvm, asm, json, dot, html, cuda, "
                   "hip or ptx. The last three take an architecture, as in ptx:sm_80");
  dump->add_option("-o,--output", request.outputs, "Write it to a file")
      ->expected(1)
      ->allow_extra_args(false)
      ->type_name("FILE");

  CLI::App* explain = add_command("explain", "Profile, and write a page of what was fused and why",
                                  explain_command);
  explain->add_option("-o,--output", request.outputs, "The page")
      ->required()
      ->expected(1)
      ->allow_extra_args(false)
      ->type_name("FILE.html");

  CLI::App* bench = add_command("bench", "Check against eager, then time each step", bench_command);
  add_tolerance_options(*bench, request.tolerance);
  bench->add_option("--seconds", request.seconds, "How long to keep calling")
      ->check(CLI::Range(0.0, 600.0));

  CLI::App* build =
      add_command("build", "Compile ahead of time, for a program without LLVM", build_command);
  build->add_option("-o,--output", request.outputs, "The folder to write")
      ->required()
      ->expected(1)
      ->allow_extra_args(false)
      ->type_name("DIR");
  build->add_option("--target", request.target, "host, x86-64-v3, x86-64-v4 or aarch64")
      ->capture_default_str();
  build->add_option("--name", request.name,
                    "Of the files and the library; by default, the model's");
  build->add_flag("!--no-freeze", request.freeze,
                  "Store each weight once, as it is, and not packed for the kernels");

  CLI::App* info = app.add_subcommand("info", "Describe a model's inputs, outputs and weights");
  info->add_option("graph", request.graph, "A saved model, or a graph as JSON")
      ->required()
      ->type_name("FILE");
  info->callback([&] {
    if (runtime::is_onnx_file(request.graph)) {
      run_in_python("info", {request.graph});
    }
    status = info_command(request);
  });

  CLI::App* convert = app.add_subcommand("convert", "Convert an ONNX model; needs Python's frit");
  convert->prefix_command()->set_help_flag();
  convert->callback([&] { run_in_python("convert", convert->remaining()); });

  app.footer(
      "All but run and build make up random values for the inputs that are not given.\n"
      "Exit status: 0 success, 1 mismatch, 2 bad input, 3 a fault in frit.");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? success : bad_input;
  }
  return status;
}

}  // namespace
}  // namespace frit::cli

int main(int argc, char** argv) {
  return frit::runtime::exit_status_of("frit",
                                       [&] { return frit::cli::parse_and_run(argc, argv); });
}
