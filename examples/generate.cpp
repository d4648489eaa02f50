// Generates text greedily, as token ids, from a language model that frit.export_decoder wrote.
// `make generate` exports SmolLM2-135M-Instruct, runs this, and checks it against transformers.
//
//     generate MODEL COUNT [--stop ID] [ID...]
//
// It prints up to COUNT tokens that follow the prompt. With no prompt among the arguments, it
// answers each line of the standard input. Speed and memory go to the standard error stream.
//
// MODEL is a .frit file, which is compiled at the start. generation/CMakeLists.txt links the same
// program with a model that was built ahead of time, and there MODEL is that model's weights.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <fstream>
#include <iostream>
#include <iterator>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#ifdef GENERATE_AHEAD_OF_TIME
#include "generation/built_decoder.h"
#else
#include "generation/loaded_decoder.h"
#endif

namespace {

using generation::Decoder;
using generation::Sequence;
using generation::Tokens;
using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// The most memory that has been resident at once, which includes mapped files and libraries.
double peak_megabytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }
  double kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024 / 1e6;
}

void answer(const Decoder& model, const Tokens& prompt, std::int64_t count,
            std::optional<std::int64_t> stop) {
  Sequence sequence(model, std::ssize(prompt) + count);
  sequence.prepare(prompt);
  Clock::time_point start = Clock::now();
  std::int64_t token = sequence.extend(prompt);
  const double prompt_seconds = seconds_since(start);
  std::cout << token << std::flush;

  std::vector<double> steps;
  while (std::ssize(steps) + 1 < count && token != stop) {
    start = Clock::now();
    token = sequence.extend({token});
    steps.push_back(seconds_since(start));
    std::cout << ' ' << token;
  }
  std::cout << '\n' << std::flush;

  std::ranges::sort(steps);
  std::cerr << "tokens a second: prompt " << static_cast<double>(prompt.size()) / prompt_seconds
            << ", step " << (steps.empty() ? 0 : 1 / steps[steps.size() / 2])
            << "; peak MB resident: " << peak_megabytes() << '\n';
}

Tokens parse(const std::string& text) {
  std::istringstream words(text);
  Tokens numbers{std::istream_iterator<std::int64_t>(words), {}};
  if (!words.eof() || numbers.empty()) {
    throw std::runtime_error("expected whole numbers, got '" + text + "'");
  }
  return numbers;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() < 2 || parse(arguments[1]).front() < 1) {
    throw std::runtime_error("usage: generate MODEL COUNT [--stop ID] [ID...]");
  }
  const std::int64_t count = parse(arguments[1]).front();
  std::optional<std::int64_t> stop;
  std::string prompt;
  for (std::size_t index = 2; index < arguments.size(); ++index) {
    if (arguments[index] == "--stop" && index + 1 < arguments.size()) {
      stop = parse(arguments[++index]).front();
    } else {
      prompt += arguments[index] + ' ';
    }
  }

  const Decoder model = generation::open_decoder(arguments[0]);
  if (!prompt.empty()) {
    answer(model, parse(prompt), count, stop);
    return 0;
  }
  while (std::getline(std::cin, prompt)) {
    answer(model, parse(prompt), count, stop);
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
