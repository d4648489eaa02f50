// The random programs under vmap, jvp and vjp. FRIT_FUZZ_SEEDS=first:end chooses the seeds.

#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <sstream>

#include "fuzz/generator.h"

namespace frit::fuzz {
namespace {

std::pair<std::uint64_t, std::uint64_t> seed_range() {
  const char* const setting = std::getenv("FRIT_FUZZ_SEEDS");
  std::istringstream text(setting != nullptr ? setting : "0:100");
  std::uint64_t first = 0;
  std::uint64_t end = 0;
  char colon = 0;
  text >> first;
  return {first, text >> colon >> end ? end : first + 1};
}

/// A program's first call, on contiguous copies of its arguments.
class Subject {
 public:
  explicit Subject(const Program& program) : program_(program), call_(program.calls.front()) {}

  [[nodiscard]] Tensors arguments(std::uint64_t other_data = 0) const {
    Call call = call_;
    call.data_seed += other_data;
    return copies(make_arguments(call).tensors);
  }

  Tensors operator()(const Tensors& inputs) const {
    Tensors results = program_.results(copies(inputs), call_.numbers);
    for (Tensor& result : results) {
      result = result.with_names({});
    }
    return results;
  }

  /// Nothing if the program raises. Every run draws the same numbers.
  [[nodiscard]] std::optional<Tensors> outcome(const Tensors& inputs) const {
    try {
      reseed();
      return (*this)(inputs);
    } catch (const Error& error) {
      REQUIRE_MESSAGE(error.kind() != Error::Kind::internal, error.what());
      return std::nullopt;
    }
  }

  void reseed() const { manual_seed(call_.data_seed); }
  [[nodiscard]] double error_of(std::size_t result) const {
    return program_.errors[program_.outputs[result]];
  }

 private:
  static Tensors copies(Tensors tensors) {
    for (Tensor& tensor : tensors) {
      tensor = contiguous(clone(tensor));
    }
    return tensors;
  }

  const Program& program_;
  const Call& call_;
};

void check_close(const Tensor& actual, const Tensor& expected, double error) {
  REQUIRE_EQ(actual.dtype(), expected.dtype());
  REQUIRE_EQ(actual.sizes(), expected.sizes());
  const std::vector<double> ours = parts_of(actual);
  const std::vector<double> theirs = parts_of(expected);
  for (std::size_t index = 0; index < ours.size(); ++index) {
    const bool agree = ours[index] == theirs[index] ||
                       std::abs(ours[index] - theirs[index]) <= error ||
                       (std::isnan(ours[index]) && std::isnan(theirs[index]));
    REQUIRE_MESSAGE(agree, "part ", index, " is ", ours[index], ", not ", theirs[index]);
  }
}

/// The error bounds hold for the program's own data alone, so that is the slice which is checked.
/// It stands between two of other data, if the program takes those.
void check_vmap(const Subject& subject, const Tensors& inputs, const Tensors& expected,
                std::uint64_t seed) {
  const std::size_t count = seed % 2 == 0 ? inputs.size() : 1;
  Tensors other = subject.arguments(1);
  std::copy(inputs.begin() + static_cast<std::ptrdiff_t>(count), inputs.end(),
            other.begin() + static_cast<std::ptrdiff_t>(count));
  other = subject.outcome(other) ? other : inputs;
  Tensors stacks;
  for (std::size_t index = 0; index < count; ++index) {
    stacks.push_back(stack({other[index], inputs[index], other[index]}));
  }
  const auto batched = vmap(
      [&](const Tensors& slices) {
        Tensors given = inputs;
        std::ranges::copy(slices, given.begin());
        return subject(given);
      },
      {.randomness = Randomness::same});
  subject.reseed();
  const Tensors results = compile(batched, {.dynamic = seed % 3 == 0})(stacks);
  for (std::size_t index = 0; index < results.size(); ++index) {
    check_close(select(results[index], 0, 1), expected[index], subject.error_of(index));
  }
}

Tensors inexact_among(Tensors tensors) {
  std::erase_if(tensors, [](const Tensor& tensor) { return !is_inexact(tensor.dtype()); });
  return tensors;
}

Tensors directions_like(const Tensors& tensors) {
  Tensors directions;
  for (const Tensor& tensor : tensors) {
    directions.push_back(round(randn(tensor.sizes()) * 2).to(tensor.dtype()));
  }
  return directions;
}

struct InnerProduct {
  double value = 0;
  double magnitude = 0;
};

InnerProduct inner_product(const Tensors& left, const Tensors& right) {
  InnerProduct total;
  for (std::size_t index = 0; index < left.size(); ++index) {
    const std::vector<double> factors = parts_of(right[index]);
    for (std::size_t next = 0; const double part : parts_of(left[index])) {
      total.magnitude += std::abs(part * factors[next]);
      total.value += part * factors[next++];
    }
  }
  return total;
}

/// Each of the values that are put at one index gets the gradient, though only the last is kept.
bool may_put_twice(const Program& program) {
  return std::ranges::any_of(program.steps, [](const Step& step) {
    return step.name.starts_with("scatter") || step.name.starts_with("index_") ||
           step.name.starts_with("embedding_renorm");
  });
}

/// The two modes are transposes: <cotangents, J tangents> = <J^T cotangents, tangents>. One of
/// them is compiled and the other eager.
void check_derivatives(const Subject& subject, const Tensors& inputs, const Tensors& results,
                       std::uint64_t seed, bool are_transposes) {
  const Tensors primals = inexact_among(inputs);
  const Tensors tangents = directions_like(primals);
  const Tensors cotangents = directions_like(inexact_among(results));
  if (primals.empty() || cotangents.empty()) {
    return;
  }
  const auto function = [&](const Tensors& varied) {
    Tensors given = inputs;
    for (auto next = varied.begin(); Tensor& input : given) {
      input = is_inexact(input.dtype()) ? *next++ : input;
    }
    return inexact_among(subject(given));
  };
  const auto run = [&](bool compiles, const auto& mode) {
    subject.reseed();
    return compiles ? compile(mode, {.dynamic = seed % 3 == 0})(primals) : mode(primals);
  };
  const InnerProduct forward =
      inner_product(cotangents, run(seed % 2 == 0, [&](const Tensors& at) {
                      return jvp(function, std::tuple(at), {tangents}).second;
                    }));
  const InnerProduct reverse =
      inner_product(tangents, run(seed % 2 == 1, [&](const Tensors& at) {
                      return std::get<0>(vjp(function, at).second(cotangents));
                    }));
  const double magnitude = 1 + forward.magnitude + reverse.magnitude;
  if (are_transposes && std::isfinite(magnitude)) {
    CHECK_LE(std::abs(forward.value - reverse.value), 0.02 * magnitude);
  }
}

/// These are the only errors that a transform may add to a program that runs.
void check_unless_refused(const std::function<void()>& check) {
  constexpr std::array refusals = {"cannot differentiate a while_loop",
                                   "would differ across the batch", "no derivative with respect to",
                                   "polygamma: n must be", "needs a compiled function around it"};
  try {
    check();
  } catch (const Error& error) {
    const std::string message = error.what();
    const auto is_given = [&](const char* words) {
      return message.find(words) != std::string::npos;
    };
    CHECK_MESSAGE(std::ranges::any_of(refusals, is_given), message);
  }
}

TEST_CASE("random programs keep their meaning under the transforms") {
  const auto [first, end] = seed_range();
  for (std::uint64_t index = first; index < end; ++index) {
    // Neighbouring seeds feature the same op.
    const std::uint64_t seed = index * 7;
    const Program program = generate(seed);
    INFO("seed ", index, "\n", to_string(program));
    const Subject subject(program);
    const Tensors inputs = subject.arguments();
    if (const std::optional<Tensors> results = subject.outcome(inputs)) {
      check_unless_refused([&] { check_vmap(subject, inputs, *results, seed); });
      check_unless_refused(
          [&] { check_derivatives(subject, inputs, *results, seed, !may_put_twice(program)); });
    }
  }
}

}  // namespace
}  // namespace frit::fuzz
