// Schedules that depend on sizes: rows cut into parts, and the choices that a launch makes.

#include <frit/gpu.h>

#include <algorithm>

#include "codegen/gpu/compiler.h"
#include "frontend/compile/compiler.h"
#include "gpu_code/checks.h"

namespace frit::testing {
namespace {

/// The program that an H100 would get for a function, which is only prepared on the CPU.
ir::Program program_for(const TensorFunction& function, In examples, bool dynamic) {
  struct Spy final : frontend::Compiler {
    [[nodiscard]] passes::Compilation run_passes(
        const ir::Graph& traced, const ir::Target& target, const passes::PassObserver& observe,
        const std::vector<bool>& may_freeze) const override {
      const ir::Target gpu = codegen::gpu::architecture_named("sm_90").target();
      program = passes::run_pipeline(traced, gpu, {}).program;
      return Compiler::run_passes(traced, target, observe, may_freeze);
    }
    mutable ir::Program program;
  };
  const Spy spy;
  const frontend::Compiler::Scope scope(spy);
  compile([&](In x) { return function(x); }, {.dynamic = dynamic}).prepare(examples);
  return std::move(spy.program);
}

/// The threads of the widest launch that a call makes.
std::int64_t most_threads(const ir::Program& program, const std::vector<std::int64_t>& symbols) {
  std::int64_t most = 0;
  ir::for_each_taken(program.steps, symbols, [&](const ir::Step& step) {
    const auto& launch = std::get<ir::Launch>(step);
    const std::int64_t threads = ir::evaluate(launch.items, symbols) * launch.block_threads;
    most = launch.block_threads >= 64 ? std::max(most, threads) : most;
  });
  return most;
}

TEST_CASE("after a small first call, large ones of every shape fill the GPU") {
  using Op = Tensor (*)(const Tensor&, int);
  const std::vector<std::pair<std::string, Op>> ops{
      {"sum", [](const Tensor& x, int axis) { return sum(x, axis); }},
      {"mean", [](const Tensor& x, int axis) { return mean(x, axis); }},
      {"softmax", [](const Tensor& x, int axis) { return softmax(x, axis); }},
      {"argmax", [](const Tensor& x, int axis) { return argmax(x, axis); }},
      {"cumprod", [](const Tensor& x, int axis) { return cumprod(x, axis); }},
      {"exp", [](const Tensor& x, int /*axis*/) { return exp(x); }}};
  constexpr std::int64_t elements = std::int64_t{1} << 28;
  for (const auto& entry : ops) {
    for (const int axis : {0, 1}) {
      const auto function = [&](In x) { return Tensors{entry.second(x[0], axis)}; };
      const ir::Program program = program_for(function, {empty({3, 10})}, true);
      for (std::int64_t rows = 1; rows <= elements; rows *= 16) {
        INFO(entry.first, " along axis ", axis, " of ", rows, " rows");
        const std::int64_t threads = most_threads(program, {rows, elements / rows});
        CHECK_GE(threads, 1 << 16);
        // Short rows do not get a large team, nearly all of which would be idle.
        CHECK_LE(threads, elements * 8);
      }
    }
    const auto of_line = [&](In x) { return Tensors{entry.second(x[0], 0)}; };
    CHECK_GE(most_threads(program_for(of_line, {empty({20})}, true), {elements}), 1 << 18);
    CHECK_GE(most_threads(program_for(of_line, {Tensor::meta({1 << 26})}, false), {}), 1 << 18);
  }
}

TEST_CASE("each launch that symbolic sizes can choose is right") {
  const auto function = [](In x) {
    return Tensors{sum(x[0], 1), argmax(x[0], 1), cumsum(x[0], 1), x[0] - amax(x[0], 1, true)};
  };
  const auto by_rows = compile(function, {.dynamic = true});
  for (const Sizes& sizes : {Sizes{3, 10}, {70, 9}, {260, 257}, {2, 66001}, {0, 70000}}) {
    CAPTURE(printed(sizes));
    check_report(compare(by_rows, moved({small_integers(sizes)}, narrow_warps())));
  }
  const auto by_columns = compile([&](In x) { return function({t(x[0])}); }, {.dynamic = true});
  for (const Sizes& sizes : {Sizes{10, 3}, {9, 70}, {2101, 5}}) {
    CAPTURE(printed(sizes));
    check_report(compare(by_columns, moved({small_integers(sizes)}, wide_warps())));
  }
  CHECK_EQ(by_rows.stats().compiles + by_columns.stats().compiles, 2);
}

TEST_CASE("a few long rows or columns are cut into parts") {
  const auto function = [](In x) {
    const auto [running, where] = cummax(x[0], 0);
    return Tensors{mean(x[0]), argmax(x[0]), running, where, amin(x[1], 0), argmin(x[1], 0)};
  };
  const Tensor line = small_integers({70001});
  fill_(narrow(line, 0, 30000, 20000), 9);
  const std::string source =
      check_on(wide_warps(), false, function, {line, small_integers({2300, 36})});
  CHECK_GE(kernels_in(source), 8);
}

TEST_CASE("rows that are cut keep their scratch, their writes in place and their several axes") {
  const auto function = [](In x) {
    const Tensor running = cumsum(x[0], 0);
    add_(x[0], flip(running, 0) - amax(running, 0, true));
    return Tensors{sum(x[1], {0, 2})};
  };
  const Tensors arguments{small_integers({2100, 32}), small_integers({70, 2, 950}, DType::i32)};
  check_on(narrow_warps(), false, function, arguments);
  check_on(narrow_warps(), true, function, arguments);
}

TEST_CASE("a part of a product may be out of range where the running product is not") {
  // The first column stays 0. The second falls to 2^-1000, and rises by more than an f64 can hold.
  const Tensor x = full({2200, 32}, 1, DType::f64);
  const auto fill = [&](int column, int start, int length, double value) {
    fill_(narrow(select(x, 1, column), 0, start, length), value);
  };
  fill(0, 0, 2200, 0x1p900);
  fill(0, 0, 1, 0);
  fill(1, 0, 2, 0x1p-500);
  fill(1, 1030, 2, 0x1p1000);
  const Tensor line = full({70000}, 2);
  fill_(narrow(line, 0, 3, 1), 0);
  const auto function = compile(
      [](In y) { return Tensors{cumprod(y[0], 0), prod(y[0], 0), cumprod(y[1], 0), prod(y[1])}; });
  const Tensors results = moved(function(moved({x, line}, narrow_warps())), "cpu");
  check_same(results[0], cumprod(x, 0));
  check_same(results[1], prod(x, 0));
  check_same(results[2], cumprod(line, 0));
  check_same(results[3], prod(line));
}

TEST_CASE("the small pieces of a concatenation share launches, and repeated steps share code") {
  const auto function = [](In x) {
    Tensors pieces;
    for (int index = 0; index < 600; ++index) {
      pieces.push_back(select(x[0], 0, index) * 2);
    }
    return Tensors{stack(pieces)};
  };
  for (const Tensor& x : {small_integers({600}), small_integers({600, 8}, DType::bf16)}) {
    const ir::Program program = program_for(function, {x}, false);
    CHECK_LE(program.steps.size(), 10);
    CHECK_LE(program.kernels.size(), 4);
    check_on(narrow_warps(), false, function, {x});
  }
}

}  // namespace
}  // namespace frit::testing
