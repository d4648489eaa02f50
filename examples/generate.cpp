// Generates text greedily, as token ids, from a language model that frit.export_decoder wrote.
// `make generate` exports SmolLM2-135M-Instruct, runs this, and checks it against transformers.
//
//     generate MODEL.frit COUNT [--stop ID] [ID...]
//
// It prints up to COUNT tokens that follow the prompt. With no prompt among the arguments, it
// answers each line of the standard input. Speed and memory go to the standard error stream.

#include <frit/frit.h>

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

namespace {

using frit::Tensor;
using Tokens = std::vector<std::int64_t>;
using Clock = std::chrono::steady_clock;

/// One sequence, whose keys and values the model writes in place.
class Sequence {
 public:
  Sequence(const frit::Model& model, std::int64_t capacity) : model_(model) {
    for (const std::string& name : model.input_names()) {
      if (name.starts_with("cache.")) {
        const auto [dtype, sizes] = model.input_type(name);
        cache_.emplace_back(name, frit::empty({1, sizes.at(1), capacity, sizes.at(3)}, dtype));
      }
    }
  }

  /// Compiles the model, so that no call has to.
  void prepare(const Tokens& tokens) const { model_.prepare(inputs_for(tokens)); }

  /// Appends the tokens, and returns the likeliest next one.
  std::int64_t extend(const Tokens& tokens) {
    const Tensor logits = model_(inputs_for(tokens)).at(0);
    length_ += std::ssize(tokens);
    return likeliest_(logits).item<std::int64_t>();
  }

 private:
  [[nodiscard]] frit::Model::Inputs inputs_for(const Tokens& tokens) const {
    std::vector<frit::Model::Input> inputs = cache_;
    inputs.emplace_back("input_ids", frit::tensor(tokens, {1, std::ssize(tokens)}));
    inputs.emplace_back("past", length_);
    return inputs;
  }

  const frit::Model& model_;
  std::vector<frit::Model::Input> cache_;
  std::int64_t length_ = 0;
  frit::Compiled<Tensor(Tensor)> likeliest_ =
      frit::compile([](const Tensor& logits) { return frit::argmax(logits, -1); });
};

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// "VmRSS:" is the resident memory, and "RssFile:" is the part of it that is libraries' code.
double megabytes(const std::string& field) {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != field) {
  }
  double kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024 / 1e6;
}

void answer(const frit::Model& model, const Tokens& prompt, std::int64_t count,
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
            << "; MB resident: " << megabytes("VmRSS:") << ", of which libraries "
            << megabytes("RssFile:") << '\n';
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
    throw std::runtime_error("usage: generate MODEL.frit COUNT [--stop ID] [ID...]");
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

  // A step reads each weight once, so a packed copy would only double the memory.
  const frit::Model model = frit::load(arguments[0], {}, {.freeze = false});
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
