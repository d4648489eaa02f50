#include <frit/frit.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <semaphore>
#include <thread>

#include "frontend/trace/run_graph.h"
#include "frontend/trace/trace.h"
#include "ir/format/graph_json.h"
#include "support/files.h"
#include "support/tensors.h"

namespace frit::testing {
namespace {

using Kind = Error::Kind;

Tensor twice(const Tensor& x) {
  return x * 2;
}

bool contains(const std::string& text, std::string_view part) {
  return text.find(part) != std::string::npos;
}

TEST_CASE("with trace_once, a function is traced once, and its copies share that") {
  int traces = 0;
  Compiled<Tensor(Tensor)> function;
  check_error(Kind::argument, "holds no function", [&] { return function(ones({2})); });
  function = compile(
      [&](const Tensor& x) {
        ++traces;
        return x * 2 + 1;
      },
      {.trace_once = true});
  const auto copy = function;
  const Tensor first = function(counting({3}));
  check_values(copy(ones({3})), {3}, {3, 3, 3});
  check_values(first, {3}, {1, 3, 5});
  CHECK(traces == 1);

  const Stats stats = copy.stats();
  CHECK(stats.compiles == 1);
  CHECK(stats.kernels == 1);
  CHECK(stats.phases.front().name == "trace");
  CHECK(stats.recompile_reason.empty());

  function.reset();
  CHECK(copy.stats().compiles == 0);
  copy(ones({3}));
  CHECK(traces == 2);
}

TEST_CASE("arguments and results may be nested") {
  const auto function =
      compile([](const std::map<std::string, Tensor>& named, const std::vector<Tensor>& list,
                 const std::optional<Tensor>& bias) {
        const Tensor total = named.at("a") + list.back() + bias.value_or(zeros({}));
        return std::tuple{std::vector{total, -total}, total.size(0) * 2, std::string("done")};
      });
  const auto [tensors, size, text] = function({{"a", ones({2})}}, {zeros({1}), ones({2})}, {});
  check_values(tensors.at(1), {2}, {-2, -2});
  CHECK(size == 4);
  CHECK(text == "done");

  const auto biased = function({{"a", ones({3})}}, {ones({3})}, ones({}));
  check_values(std::get<0>(biased).at(0), {3}, {3, 3, 3});
  CHECK(contains(function.stats().recompile_reason, "length of a container"));
}

TEST_CASE("a floating scalar is an input, through arithmetic too") {
  const auto function = compile(
      [](const Tensor& x, const Scalar& rate) { return x * (1 - rate / 3) + rate * x.size(0); });
  for (const double rate : {0.1, 0.7, -0.0}) {
    check_values(function(ones({1}, DType::f64), rate), {1}, {(1 - rate / 3) + rate});
  }
  CHECK(function.stats().compiles == 1);
  CHECK(function(ones({1}), 0.5).dtype() == DType::f32);
}

TEST_CASE("a scalar whose value is read is guarded, as plain parameters are") {
  const auto reads = compile(
      [](const Tensor& x, const Scalar& a, const Scalar& b) { return a * 2 > 1 ? x + b : x - b; });
  check_values(reads(zeros({}), 1.0, 5.0), {}, {5});
  check_values(reads(zeros({}), 1.0, 6.0), {}, {6});
  CHECK(reads.stats().compiles == 1);
  check_values(reads(zeros({}), 0.0, 6.0), {}, {-6});

  const auto plain =
      compile([](const Tensor& x, double a, bool flip) { return x + (flip ? -a : a); });
  check_values(plain(zeros({}), 1, false), {}, {1});
  check_values(plain(zeros({}), 2, false), {}, {2});
  check_values(plain(zeros({}), 2, true), {}, {-2});
}

TEST_CASE("captured tensors are read and written on every call") {
  const Tensor weight = ones({2});
  const Tensor count = zeros({});
  const auto function = compile([&](const Tensor& x) {
    count += 1;
    return x * weight;
  });
  check_values(function(ones({2})), {2}, {1, 1});
  weight *= 3;
  check_values(function(ones({2})), {2}, {3, 3});
  CHECK(count.item() == 2);
  CHECK(function.stats().compiles == 1);
}

TEST_CASE("a tensor made from values is fresh on each call") {
  const auto function =
      compile([](const Tensor& x) { return std::array{tensor({1.F, 2.F}) += x, tensor({5.F})}; });
  function(ones({2}))[1] += 1;
  const auto results = function(ones({2}));
  check_values(results[0], {2}, {2, 3});
  check_values(results[1], {1}, {5});
}

TEST_CASE("random ops draw the numbers that eager draws, anew on each call") {
  const auto noise = [] { return rand({8}) - rand({8}); };
  const auto function = compile(noise);
  manual_seed(3);
  const std::array eager = {noise(), noise(), rand({2})};
  manual_seed(3);
  check_same(function(), eager[0]);
  check_same(function(), eager[1]);
  check_same(rand({2}), eager[2]);
  CHECK(eager[0].to_vector() != eager[1].to_vector());
}

TEST_CASE("writes that overlap another input give eager's answer") {
  const auto step = [](const Tensor& target, const Tensor& other) {
    target += 1;
    return target + other;
  };
  const auto function = compile(step, {.dynamic = true});
  check_values(function(ones({2}), ones({2})), {2}, {3, 3});
  const Tensor x = ones({2});
  check_values(function(x, x), {2}, {4, 4});
  check_values(x, {2}, {2, 2});
  CHECK(function.stats().compiles == 2);

  const auto halves = chunk(ones({2, 4}), 2, 1);
  check_values(function(halves[0], halves[1]), {2, 2}, {3, 3, 3, 3});
  CHECK(function.stats().eager_calls == 0);

  // Neither covers the memory between its rows, which other code may be writing.
  const Tensor wide = ones({2, 4});
  check_values(function(slice(wide, 1, 0, 2), slice(wide, 1, 1, 3)), {2, 2}, {4, 3, 4, 3});
  CHECK(function.stats().eager_calls == 1);

  const std::array<float, 2> fixed = {1, 2};
  check_error(Kind::argument, "'arg0', f32[2], which is read-only",
              [&] { return function(Tensor::wrap(fixed.data(), {2}), x); });
}

TEST_CASE("results can be stored in the caller's memory") {
  const auto function = compile(twice);
  std::array<float, 6> memory{};
  function.into(Tensor::wrap(memory.data(), {3}, {.strides = {2}}), counting({3}, DType::f32, 1));
  CHECK(memory == std::array<float, 6>{2, 0, 4, 0, 6, 0});
  CHECK(function.stats().kernels == 1);
  check_error(Kind::shape, "result 0 is f32[3], but the tensor given for it is f32[4]",
              [&] { function.into(zeros({4}), ones({3})); });
  check_error(Kind::dtype, "f64[3]", [&] { function.into(zeros({3}, DType::f64), ones({3})); });

  const auto swap = compile([](const Tensor& a, const Tensor& b) { return std::pair{b, a}; });
  const Tensor a = zeros({1});
  const Tensor b = ones({1});
  swap.into({a, b}, a, b);
  CHECK(a.item() == 1);
  CHECK(b.item() == 0);
}

TEST_CASE("prepare compiles without running") {
  const auto function = compile([](const Tensor& x) { x += 1; });
  function.prepare(Tensor::meta({2, 2}));
  const Tensor x = zeros({2, 2});
  function.prepare(x);
  function(x);
  check_values(x, {2, 2}, {1, 1, 1, 1});
  CHECK(function.stats().compiles == 1);
  check_error(Kind::argument, "meta tensor", [&] { function(Tensor::meta({2, 2})); });
}

TEST_CASE("a compiled function called in a trace is inlined") {
  const auto inner = compile(twice);
  const auto outer = compile([&](const Tensor& x) { return inner(inner(x)) + 1; });
  check_values(outer(ones({1})), {1}, {5});
  CHECK(inner.stats().compiles == 0);
  CHECK(outer.stats().kernels == 1);
}

TEST_CASE("values cannot be read in a trace, and a failed trace leaves nothing behind") {
  bool reads = true;
  const Tensor captured = ones({});
  const auto function = compile([&](const Tensor& x) {
    captured += 1;
    return reads ? x * x.item() : x * 3;
  });
  check_error(Kind::trace, "frit::where", [&] { return function(ones({})); });
  CHECK(captured.item() == 1);
  CHECK(function.stats().compiles == 0);
  reads = false;
  CHECK(function(ones({})).item() == 3);
  check_error(Kind::trace, "cannot read", compile([&] { return ones({}) * captured.item(); }));
}

TEST_CASE("traced values raise once their trace is over") {
  Tensor tensor;
  Size size;
  Scalar scalar;
  const auto leak = [&](const Tensor& x, const Scalar& rate) {
    tensor = x + 1;
    size = x.size(0);
    scalar = rate;
  };
  compile(leak, {.dynamic = true, .trace_once = true})(ones({2}), 0.5);
  const auto stale = [](const auto& action) {
    check_error(Kind::trace, "after its trace", action);
  };
  stale([&] { return tensor + 1; });
  stale([&] { return tensor.sizes(); });
  stale([&] { return size + 1; });
  stale([&] { return ones({1}) * scalar; });
  stale([&] { return compile(twice)(tensor); });
  stale(compile([&] { return tensor; }));
  stale(compile([&] { return ones({size}); }));
}

TEST_CASE("concurrent callers compile once, and a compile does not block a warm call") {
  std::binary_semaphore tracing(0);
  std::binary_semaphore may_finish(0);
  std::atomic_flag has_waited;
  Options options;
  SUBCASE("with live state") {}
  SUBCASE("with trace_once") {
    options.trace_once = true;
  }
  const auto function = compile(
      [&](const Tensor& x) {
        if (x.rank() == 2 && !has_waited.test_and_set()) {
          tracing.release();
          may_finish.acquire();
        }
        return x * 2;
      },
      options);
  function(ones({1}));

  std::array<double, 4> results{};
  std::vector<std::jthread> threads;
  threads.reserve(results.size());
  for (double& result : results) {
    threads.emplace_back([&] { result = function(ones({1, 1})).item(); });
  }
  tracing.acquire();
  CHECK(function(ones({1})).item() == 2);
  may_finish.release();
  threads.clear();
  CHECK(results == std::array<double, 4>{2, 2, 2, 2});
  CHECK(function.stats().compiles == 2);
}

TEST_CASE("every stage can be dumped") {
  const auto function = compile([](const Tensor& x) {
    const frontend::SourceHook hook([] { return "model.py:7"; });
    return silu(x);
  });
  check_error(Kind::argument, "nothing has been compiled", [&] { return function.dump("graph"); });

  const ScratchFolder folder;
  const std::filesystem::path root = folder / "dumps";
  setenv("FRIT_DUMP_DIR", root.c_str(), 1);
  function(ones({64}));
  unsetenv("FRIT_DUMP_DIR");
  const std::filesystem::path written = std::filesystem::directory_iterator(root)->path();
  for (const char* file : {"graph.txt", "graph.json", "graph.dot", "decomposed.txt", "loops.txt",
                           "kernels.ll", "kernels.s"}) {
    CHECK(std::filesystem::file_size(written / file) > 0);
  }

  CHECK(contains(function.dump("graph"), "silu"));
  CHECK(contains(function.dump("graph"), "model.py:7"));
  CHECK(contains(function.dump("decomposed"), "prim.exp"));
  CHECK(contains(function.dump("loops"), "exp"));
  CHECK(contains(function.dump("llvm"), "define"));
  CHECK(contains(function.dump("asm"), "ret"));
  CHECK(contains(function.dump("dot"), "digraph"));
  check_error(Kind::argument, "no stage 'wasm'", [&] { return function.dump("wasm"); });
}

TEST_CASE("a dumped graph runs again on other sizes, eagerly and compiled") {
  const auto original = [](const Tensor& x, const Tensor& y, const Scalar& rate) {
    return (x.size(0) > 2 ? x + y : x - y) * rate + x.size(0);
  };
  const auto function = compile(original, {.dynamic = true});
  function(ones({3}), ones({3}), 0.5);
  const ir::SavedGraph saved = ir::from_json(function.dump("json"));
  std::vector<std::int64_t> examples;
  examples.reserve(saved.symbols.size());
  for (const ir::SavedSymbol& symbol : saved.symbols) {
    examples.push_back(symbol.example);
  }
  const auto run = [&](const std::vector<Tensor>& inputs) {
    return frontend::run_graph(saved.graph, inputs, examples, saved.guards).at(0);
  };

  const Tensor rate = tensor({2.0}, {});
  const std::vector inputs = {counting({4}), ones({4}), rate};
  check_same(run(inputs), original(inputs[0], inputs[1], 2.0));
  check_compiled(run, inputs);
  check_error(Kind::shape, "3 <= s0", [&] { return run({ones({2}), ones({2}), rate}); });
  check_error(Kind::shape, "'arg1' must be", [&] { return run({ones({4}), ones({5}), rate}); });
  check_error(Kind::argument, "takes 3 inputs", [&] { return run({rate}); });
}

}  // namespace
}  // namespace frit::testing
