// Random programs, compiled and eager. FRIT_FUZZ_SEEDS=first:end chooses the seeds (a lone number
// is one seed), and then each is printed as it starts, so that a crash can be traced to it.

#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <set>

#include "fuzz/difference.h"
#include "fuzz/generator.h"
#include "support/emulated_gpu.h"

namespace frit::fuzz {
namespace {

struct Seeds {
  std::uint64_t first = 0;
  std::uint64_t end = 0;
  bool are_printed = false;
};

Seeds chosen_seeds(std::uint64_t usual_end) {
  const char* setting = std::getenv("FRIT_FUZZ_SEEDS");
  if (setting == nullptr) {
    return {.end = usual_end};
  }
  const std::string text = setting;
  const std::uint64_t first = std::stoull(text);
  const std::size_t colon = text.find(':');
  return {first, colon == std::string::npos ? first + 1 : std::stoull(text.substr(colon + 1)),
          true};
}

std::optional<std::string> failure_of(const Program& program, Device device) {
  const auto compiled = compile(
      [&](const Tensors& inputs, const Scalar& number) { return program.results(inputs, number); },
      {.dynamic = program.dynamic});
  const std::optional<std::string> difference = find_difference(program, compiled, device);
  if (!difference) {
    return std::nullopt;
  }
  const std::string graph = compiled.stats().compiles > 0 ? compiled.dump("graph") : "";
  return fmt::format("{}\n{}\n{}", *difference, to_string(program), graph);
}

/// The failure of the shortest prefix that has one, if the whole program fails.
std::optional<std::string> shortest_failure(std::uint64_t seed, Device device) {
  const Program whole = generate(seed);
  std::optional<std::string> failure = failure_of(whole, device);
  for (std::int64_t steps = 1; failure && steps < std::ssize(whole.steps); ++steps) {
    if (std::optional<std::string> shorter = failure_of(generate(seed, steps), device)) {
      return shorter;
    }
  }
  return failure;
}

void check_seeds(const Seeds& seeds, Device (*device_for)(std::uint64_t seed)) {
  REQUIRE_LT(seeds.first, seeds.end);
  for (std::uint64_t seed = seeds.first; seed < seeds.end; ++seed) {
    if (seeds.are_printed) {
      fmt::print(stderr, "seed {}\r", seed);
    }
    CAPTURE(seed);
    const std::optional<std::string> failure = shortest_failure(seed, device_for(seed));
    CHECK_MESSAGE(!failure, "FRIT_FUZZ_SEEDS=", seed, ": ", failure.value_or(""));
  }
}

TEST_CASE("random programs give the same compiled as eager") {
  check_seeds(chosen_seeds(200), [](std::uint64_t) { return Device(); });
}

TEST_CASE("random programs give the same on a GPU as eager on the CPU") {
  check_seeds(chosen_seeds(24), [](std::uint64_t seed) {
    return testing::gpu_for_tests(seed % 2 == 0 ? Device::Kind::cuda : Device::Kind::hip);
  });
}

TEST_CASE("the comparison notices wrong values, writes, aliasing and errors") {
  const auto bump = [](const Operands& x) { return add_(x[0], 1); };
  const Program program{.steps = {{"add_", {0}, bump, nullptr}},
                        .outputs = {1},
                        .errors = {0, 0},
                        .calls = {{.inputs = {{.sizes = {3}, .order = {0}}}}}};
  const auto verdict = [&](Tensor (*function)(const Tensor&)) {
    const auto candidate = [&](const Tensors& x, const Scalar&) { return Tensors{function(x[0])}; };
    return find_difference(program, candidate).value_or("same");
  };
  const auto says = [&](Tensor (*function)(const Tensor&), std::string_view text) {
    return verdict(function).find(text) != std::string::npos;
  };
  CHECK(says([](const Tensor& x) { return add_(x, 1); }, "same"));
  CHECK(says([](const Tensor& x) { return add_(x, 1.0001); }, "result t1"));
  CHECK(says([](const Tensor& x) { return x + 1; }, "storage 0"));
  CHECK(says([](const Tensor& x) { return add_(x, 1) * 1; }, "share memory"));
  CHECK(says([](const Tensor& x) { return sum(x, 5); }, "eager raised nothing"));
}

TEST_CASE("the generator keeps a wide range of steps, nearly all of them exact") {
  std::set<std::string> names;
  std::vector<double> errors;
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    const Program program = generate(seed);
    for (const Step& step : program.steps) {
      names.insert(step.name);
    }
    errors.insert(errors.end(), program.errors.begin(), program.errors.end());
  }
  CHECK_GT(names.size(), 70);
  CHECK_GT(std::ranges::count(errors, 0.0), errors.size() * 3 / 4);
}

}  // namespace
}  // namespace frit::fuzz
