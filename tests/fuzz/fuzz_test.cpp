// Random programs, compiled and eager. FRIT_FUZZ_SEEDS=first:end[:step] chooses the seeds, and then
// each is printed as it starts and its counts as it ends, for campaign.py to read. A lone number is
// one seed, whose program is printed before it runs and is cut down if it fails.

#include <doctest/doctest.h>
#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <set>
#include <sstream>

#include "frontend/trace/trace.h"
#include "fuzz/difference.h"
#include "fuzz/generator.h"
#include "support/emulated_gpu.h"
#include "support/kernel_counter.h"

namespace frit::fuzz {
namespace {

struct Seeds {
  std::uint64_t first = 0;
  std::uint64_t end = 0;
  std::uint64_t step = 1;
  bool are_printed = false;
  bool is_replay = false;
};

Seeds chosen_seeds(const Seeds& usual) {
  const char* setting = std::getenv("FRIT_FUZZ_SEEDS");
  if (setting == nullptr) {
    return usual;
  }
  std::vector<std::uint64_t> fields;
  std::istringstream text(setting);
  for (std::string field; std::getline(text, field, ':');) {
    fields.push_back(std::stoull(field));
  }
  return {.first = fields.at(0),
          .end = fields.size() > 1 ? fields[1] : fields[0] + 1,
          .step = fields.size() > 2 ? fields[2] : 1,
          .are_printed = true,
          .is_replay = fields.size() == 1};
}

void say(const std::string& line) {
  fmt::print("{}\n", line);
  std::fflush(stdout);
}

/// A program has been tried only on the sizes of its calls, and may raise on others.
void try_if_it_fits(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::internal) {
      throw;
    }
  } catch (const Draft::Unsuitable&) {
    return;
  }
}

struct Verdict {
  std::optional<std::string> failure;
  std::int64_t refusals = 0;
  Stats stats;
};

Verdict verdict_on(const Program& program, Device device) {
  // Half of the programs are traced as Python's are, and half run their body on each call.
  Options options = program.options;
  options.trace_once = program.steps.size() % 2 == 0;
  const auto compiled =
      compile([&](const Tensors& inputs, const Scalar& number,
                  const Size& count) { return program.results(inputs, {number, count}); },
              options);
  if (!program.examples.empty() && !device.is_gpu()) {
    const Numbers& numbers = program.calls.front().numbers;
    try_if_it_fits([&] { compiled.prepare(program.examples, numbers.number, numbers.count); });
  }
  Verdict verdict;
  const auto candidate = [&](const Tensors& inputs, const Numbers& numbers) {
    try {
      return compiled(inputs, numbers.number, numbers.count);
    } catch (const Error& error) {
      const std::string_view message = error.what();
      if (message.find("max_variants") == std::string_view::npos &&
          message.find("cannot run on a GPU yet") == std::string_view::npos) {
        throw;
      }
      ++verdict.refusals;
      throw Refusal{};
    }
  };
  const std::optional<std::string> difference = find_difference(program, candidate, device);
  verdict.stats = compiled.stats();
  if (difference) {
    const std::string graph = verdict.stats.compiles > 0 ? compiled.dump("graph") : "";
    verdict.failure = fmt::format("{}\n{}\n{}", *difference, to_string(program), graph);
  }
  return verdict;
}

/// Returns one slot alone, and cuts out the steps that it does not need. Earlier writes and draws
/// stay, as the bounds hold only for the data that they gave.
Program cut_down_to(Program program, Slot kept) {
  const Slot first = program.errors.size() - program.steps.size();
  std::set<Slot> needed{kept};
  for (Slot slot = program.errors.size(); slot-- > first;) {
    Step& step = program.steps[slot - first];
    if (needed.contains(slot) || (slot < kept && (step.writes || step.draws))) {
      needed.insert(step.operands.begin(), step.operands.end());
    } else {
      step.apply = nullptr;
    }
  }
  program.outputs = {kept};
  return program;
}

std::string smallest_failure(const Program& program, Device device, const std::string& whole) {
  for (Slot slot = 0; slot < program.errors.size(); ++slot) {
    if (const auto failure = verdict_on(cut_down_to(program, slot), device).failure) {
      return *failure;
    }
  }
  return whole;
}

void check_seeds(const Seeds& seeds, Device (*device_for)(std::uint64_t seed)) {
  REQUIRE_LT(seeds.first, seeds.end);
  for (std::uint64_t seed = seeds.first; seed < seeds.end; seed += seeds.step) {
    CAPTURE(seed);
    if (seeds.are_printed) {
      say(fmt::format("seed {}", seed));
    }
    const std::clock_t start = std::clock();
    const Program program = generate(seed);
    if (seeds.is_replay) {
      say(to_string(program));
    }
    const testing::KernelCounter kernels;
    Verdict verdict = verdict_on(program, device_for(seed));
    if (verdict.failure && seeds.is_replay) {
      verdict.failure = smallest_failure(program, device_for(seed), *verdict.failure);
    }
    CHECK_MESSAGE(!verdict.failure, "FRIT_FUZZ_SEEDS=", seed, ": ", verdict.failure.value_or(""));
    if (seeds.are_printed) {
      say(fmt::format(
          "counts steps={} calls={} refusals={} eager_calls={} variants={} kernels={} "
          "cpu_milliseconds={} failures={:d}",
          program.steps.size(), std::ssize(program.calls) - verdict.refusals, verdict.refusals,
          verdict.stats.eager_calls, verdict.stats.compiles, kernels.count(),
          (std::clock() - start) * 1000 / CLOCKS_PER_SEC, verdict.failure.has_value()));
    }
  }
}

/// The ops that the program dispatches for its first call, if that does not raise.
std::set<std::string> ops_in(const Program& program) {
  const Call& call = program.calls.front();
  const Tensors inputs = make_arguments(call).tensors;
  const ir::SymbolScope scope;
  const frontend::Trace trace;
  std::set<std::string> names;
  try {
    std::ignore = program.run(inputs, call.numbers);
  } catch (const Error&) {
    return names;
  }
  for (const ir::Node& node : trace.graph().nodes()) {
    if (node.kind == ir::Node::Kind::call) {
      names.insert(node.call.op->name);
    }
  }
  return names;
}

/// Whether it ends a child process with a signal.
bool is_fatal(const std::function<void()>& action) {
  const pid_t child = fork();
  if (child == 0) {
    std::signal(SIGSEGV, SIG_DFL);
    std::signal(SIGABRT, SIG_DFL);
    close(STDERR_FILENO);
    action();
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFSIGNALED(status);
}

TEST_CASE("random programs give the same compiled as eager") {
  check_seeds(chosen_seeds({.end = 1800, .step = 3}), [](std::uint64_t) { return Device(); });
}

TEST_CASE("random programs give the same on a GPU as eager on the CPU") {
  check_seeds(chosen_seeds({.end = 900, .step = 31}), [](std::uint64_t seed) {
    use_deterministic_algorithms(seed % 4 >= 2);
    return testing::gpu_for_tests(seed % 2 == 0 ? Device::Kind::cuda : Device::Kind::hip);
  });
  use_deterministic_algorithms(false);
}

TEST_CASE("every op that can be compiled is generated, and most steps are exact") {
  std::set<std::string> missing(compilable_ops().begin(), compilable_ops().end());
  std::vector<double> errors;
  for (std::uint64_t seed = 0; seed < 60 * compilable_ops().size(); ++seed) {
    if (missing.contains(featured_op(seed))) {
      const Program program = generate(seed);
      for (const std::string& op : ops_in(program)) {
        missing.erase(op);
      }
      errors.insert(errors.end(), program.errors.begin(), program.errors.end());
    }
  }
  for (const std::string& op : missing) {
    FAIL_CHECK(op, " needs a recipe");
  }
  CHECK_GT(std::ranges::count(errors, 0.0), errors.size() * 3 / 4);
}

TEST_CASE("the comparison notices wrong values, writes, aliasing and errors") {
  const auto bump = [](const Operands& x) { return add_(x[0], 1); };
  const Program program{.steps = {{"add_", {0}, bump, nullptr}},
                        .outputs = {1},
                        .errors = {0, 0},
                        .calls = {{.storages = {{.elements = 3}}, .inputs = {{{3}, {1}}}}}};
  const auto verdict = [&](Tensor (*function)(const Tensor&)) {
    const auto candidate = [&](const Tensors& x, const Numbers&) {
      return Tensors{function(x[0])};
    };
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

TEST_CASE("generated code that strays from an input or a result ends the process") {
  const auto twice = compile([](const Tensor& x) { return x * 2; });
  const auto strays = [&](Edge edge, std::int64_t offset, std::int64_t written) {
    const Call call{.storages = {{.elements = 9}}, .inputs = {{{9}, {1}, 0, offset}}, .edge = edge};
    return is_fatal([&] {
      const Tensor input = make_arguments(call).tensors[0];
      const AllocatorScope scope(guarding_allocator(edge));
      twice(input).data<float>()[written] = 1;
    });
  };
  twice.prepare(Tensor::meta({9}));
  CHECK_FALSE(strays(Edge::end, 0, 8));
  CHECK_FALSE(strays(Edge::start, 0, 0));
  CHECK(strays(Edge::end, 1, 0));
  CHECK(strays(Edge::start, -1, 0));
  CHECK(strays(Edge::end, 0, 9));
  CHECK(strays(Edge::start, 0, -1));
}

TEST_CASE("a lone narrowed element is stored at its own width") {
  const auto narrow_into = [](const Tensor& out, const Tensor& x) { copy_(out, x); };
  const auto backwards = [](const Tensor& out, const Tensor& x) { copy_(out, flip(x, 0)); };
  for (const DType dtype : {DType::u8, DType::i16, DType::i32}) {
    for (const auto& function : {compile(+narrow_into, {.dynamic = true}), compile(+backwards)}) {
      for (const std::int64_t length : {9, 1}) {
        const Tensor whole = full({length + 8}, 7, dtype);
        function(narrow(whole, 0, 0, length), ones({length}, DType::i64));
        CHECK(sum(whole).item() == static_cast<double>(length + (8 * 7)));
      }
    }
  }
}

TEST_CASE("a load that feeds a masked sum reads no idle lane") {
  const auto total = [](const Tensor& x, const Tensor& y) { return sum(addcmul(x, y, y), 1); };
  const auto compiled = compile(total, {.dynamic = true});
  compiled.prepare(Tensor::meta({1024, 1024}), Tensor::meta({}));
  const Call call{.storages = {{DType::f32, 15}}, .inputs = {{{5, 3}, {3, 1}}}, .edge = Edge::end};
  const Tensor x = make_arguments(call).tensors[0];
  CHECK(compiled(x, ones({})).to_vector() == total(x, ones({})).to_vector());
}

TEST_CASE("a load under a mask that is partly constant reads no idle lane") {
  for (const DType dtype : {DType::f32, DType::f64}) {
    const auto pool = [&](const Tensor& x) {
      const Tensor rows = cat({unsqueeze(t(x), 0), ones({1, 2, 1 - x.size(0)}, dtype)}, -1);
      return to(max_pool1d(rows, {2}, {.stride = {1}, .padding = {1}}) + 0, DType::f32);
    };
    const auto compiled = compile(pool, {.dynamic_axes = {{.axes = {0}}}});
    for (const std::int64_t rows : {0, 1}) {
      const Call call{.storages = {{dtype, rows * 2}}, .inputs = {{{rows, 2}, {2, 1}}}};
      const Tensor x = make_arguments(call).tensors[0];
      CHECK(compiled(x).to_vector() == pool(x).to_vector());
    }
  }
}

}  // namespace
}  // namespace frit::fuzz
