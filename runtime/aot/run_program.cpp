// The program `run`, which is `frit run` for one built model.

#include <frit/runtime.h>
#include <getopt.h>

#include <array>
#include <charconv>
#include <chrono>
#include <iostream>

#include "ir/base/fail.h"
#include "runtime/aot/model.h"
#include "runtime/io/command_files.h"
#include "runtime/io/npz.h"

namespace frit::runtime::aot {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view usage = R"(Runs a model that frit has built ahead of time.

  -i, --input FILE     FILE.npy (in order), NAME=FILE.npy, NAME=NUMBER, or FILE.safetensors or
                       FILE.npz (by name); repeatable
  -o, --output FILE    One FILE.npy for each output, or one FILE.safetensors; without it, the
                       outputs are printed
  --weights FILE       By default, the file beside this program, or else where it was built
  --trust-weights      Do not read all the weights first to check them
  --threads N          Threads to run on; by default, all that the process may use
  --seed N             Seed of random ops
  --time N             Make N more calls, and print the times to the standard error stream

Exit status: 0 success, 2 bad input, 3 a fault in frit.
)";

struct Request {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::optional<fs::path> weights;
  Model::Options options;
  std::optional<std::uint64_t> seed;
  int timed_calls = 0;
  bool wants_help = false;
};

template <class Integer>
Integer parse_integer(std::string_view option, std::string_view text, Integer least, Integer most) {
  Integer value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || value < least || value > most) {
    fail(Error::Kind::argument, "{} takes an integer from {} to {}, got '{}'", option, least, most,
         text);
  }
  return value;
}

Request parse(int argc, char** argv) {
  constexpr auto options = std::to_array<option>({{"input", required_argument, nullptr, 'i'},
                                                  {"output", required_argument, nullptr, 'o'},
                                                  {"weights", required_argument, nullptr, 'w'},
                                                  {"trust-weights", no_argument, nullptr, 'u'},
                                                  {"threads", required_argument, nullptr, 'j'},
                                                  {"seed", required_argument, nullptr, 's'},
                                                  {"time", required_argument, nullptr, 't'},
                                                  {"help", no_argument, nullptr, 'h'},
                                                  {}});
  Request request;
  for (int key = 0; (key = getopt_long(argc, argv, ":i:o:h", options.data(), nullptr)) != -1;) {
    if (key == 'i' || key == 'o') {
      (key == 'i' ? request.inputs : request.outputs).emplace_back(optarg);
    } else if (key == 'w') {
      request.weights = optarg;
    } else if (key == 'u') {
      request.options.trusts_weights = true;
    } else if (key == 'j') {
      request.options.threads = parse_integer("--threads", optarg, 1, 4096);
    } else if (key == 's') {
      request.seed = parse_integer<std::uint64_t>("--seed", optarg, 0, UINT64_MAX);
    } else if (key == 't') {
      request.timed_calls = parse_integer("--time", optarg, 1, 10'000'000);
    } else if (key == 'h') {
      request.wants_help = true;
    } else {
      fail(Error::Kind::argument, "'{}' {}; see --help", argv[optind - 1],
           key == ':' ? "needs a value" : "is not an option");
    }
  }
  if (optind < argc) {
    fail(Error::Kind::argument, "'{}' is not an option; give inputs with -i", argv[optind]);
  }
  return request;
}

fs::path find_weights(const fs::path& where_built) {
  std::error_code missing;
  const fs::path beside =
      fs::read_symlink("/proc/self/exe", missing).replace_filename(where_built.filename());
  return fs::exists(beside, missing) || !fs::exists(where_built, missing) ? beside : where_built;
}

double milliseconds_in(const auto& work) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  work();
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

void run(const frit_program& program, const fs::path& where_built, const Request& request) {
  std::optional<Model> model;
  const double opening = milliseconds_in([&] {
    model.emplace(program, request.weights.value_or(find_weights(where_built)), request.options);
  });
  if (request.seed) {
    model->seed(*request.seed);
  }
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::ranges::transform(model->inputs(), std::back_inserter(inputs), &Input::name);
  std::ranges::transform(model->outputs(), std::back_inserter(outputs), &Output::name);
  check_output_paths(request.outputs, outputs.size());
  const std::vector<std::optional<Array>> given = read_inputs(inputs, request.inputs, read_npz);

  Results results;
  const auto call = [&] { results = model->call(given); };
  const double first_call = milliseconds_in(call);
  write_outputs(request.outputs, outputs, results);

  if (request.timed_calls > 0) {
    std::vector<double> times(request.timed_calls);
    std::ranges::generate(times, [&] { return milliseconds_in(call); });
    std::ranges::sort(times);
    std::cerr << fmt::format("open       {:10.3f} ms\n", opening)
              << fmt::format("first call {:10.3f} ms\n", first_call)
              << fmt::format("call       {:10.3f} ms (median)\n", times[times.size() / 2]);
  }
}

}  // namespace
}  // namespace frit::runtime::aot

int frit_main(const frit_program* program, const char* weights, int argc, char** argv) {
  using namespace frit::runtime;
  return exit_status_of("run", [&] {
    if (const aot::Request request = aot::parse(argc, argv); request.wants_help) {
      std::cout << aot::usage;
    } else {
      aot::run(*program, weights, request);
    }
    return success;
  });
}
