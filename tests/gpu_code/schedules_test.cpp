// Each GPU schedule, run on the emulated devices and compared with eager on the CPU.

#include <frit/gpu.h>

#include <algorithm>
#include <memory>

#include "frontend/dispatch/access.h"
#include "gpu_code/checks.h"
#include "runtime/gpu/context.h"

namespace frit::testing {
namespace {

/// The function's results for each argument in turn, so that one compile tries many shapes.
TensorFunction on_each(const std::function<Tensors(const Tensor&)>& function) {
  return [function](In arguments) {
    Tensors results;
    for (const Tensor& argument : arguments) {
      std::ranges::copy(function(argument), std::back_inserter(results));
    }
    return results;
  };
}

TEST_CASE("the benchmark's kernels agree with eager") {
  manual_seed(1);
  bool static_warp_is_32 = false;
  for (const Workload& workload : workloads(false)) {
    INFO(workload.name);
    static_warp_is_32 = !static_warp_is_32;
    check(workload.function, workload.arguments, static_warp_is_32);
  }
}

TEST_CASE("wide accesses give way where a pointer is not aligned or a vector not whole") {
  for (const DType dtype : {DType::f32, DType::bf16, DType::u8}) {
    CAPTURE(dtype);
    const auto function =
        compile([](const Tensor& x, const Tensor& y) { return add_(x, y) * y; }, {.dynamic = true});
    const Tensor whole = small_integers({1200}, dtype);
    for (const int start : {0, 1, 4}) {
      for (const int length : {1024, 1027, 2, 0}) {
        const Tensors both = moved({whole, whole}, narrow_warps());
        const Tensor x = narrow(both[0], 0, start, length);
        const Tensor result = function(x, narrow(both[1], 0, 16, length));
        const Tensor expected = narrow(whole, 0, start, length) + narrow(whole, 0, 16, length);
        check_same(x.to("cpu"), expected);
        check_same(result.to("cpu"), expected * narrow(whole, 0, 16, length));
      }
    }
    CHECK(has(function.dump("cuda"), "starts_pack<" + std::to_string(16 / size_of(dtype))));
  }
}

TEST_CASE("transposes go through shared memory") {
  const auto function = [](In x) {
    return Tensors{x[0] + t(x[1]) * t(x[2]), contiguous(permute(x[3], {0, 2, 1}))};
  };
  const Tensors arguments{randn({70, 133}), randn({133, 70}), randn({133, 70}, DType::f16),
                          randn({3, 40, 64}, DType::f64)};
  CHECK(has(check(function, arguments), "_shared)"));
}

TEST_CASE("rows of every length stay in registers or are read again") {
  const TensorFunction function = on_each(
      [](const Tensor& x) { return Tensors{softmax(x, -1) + layer_norm(x, {x.size(-1)})}; });
  const Tensors arguments{randn({70, 5}),   randn({33, 24}),  randn({9, 130}),
                          randn({3, 1000}), randn({2, 4099}), randn({1, 20000})};
  const std::string source = check(function, arguments, false);
  CHECK_EQ(kernels_in(source), arguments.size());
  CHECK_FALSE(has(source, "_shared)"));
  CHECK_FALSE(has(source, ")scratch)"));
}

TEST_CASE("a long row's exponentials are summed in parts, whatever is masked or infinite") {
  const TensorFunction function = on_each([](const Tensor& x) {
    return Tensors{logsumexp(x, -1), softmax(x, -1), log_softmax(x, -1)};
  });
  const Tensor x = randn({6, 70001}) * 30;
  fill_(narrow(select(x, 0, 1), 0, 0, 60000), -INFINITY);
  fill_(select(x, 0, 2), -INFINITY);
  fill_(narrow(select(x, 0, 3), 0, 70000, 1), INFINITY);
  fill_(narrow(select(x, 0, 4), 0, 5000, 1), NAN);
  sub_(select(x, 0, 5), 1000);
  check_on(narrow_warps(), false, function, {x});

  const auto reads_once = compile([](const Tensor& rows) { return logsumexp(rows, -1); });
  reads_once(x);
  CHECK_EQ(kernels_in(reads_once.dump("cuda")), 2);
}

TEST_CASE("a row that threads pass to one another is in shared memory, or in scratch if long") {
  const TensorFunction function = on_each([](const Tensor& x) {
    const Tensor running = cumsum(x, -1);
    return Tensors{flip(running, -1) - amax(running, -1, true)};
  });
  const std::string source =
      check(function, {small_integers({23, 300}), small_integers({6, 13000})});
  CHECK(has(source, "_shared)"));
  CHECK(has(source, ")scratch)"));
}

TEST_CASE("a row is written in place only after all of its threads have read it") {
  const auto function = [](In x) {
    add_(x[0], sum(x[0], -1, true));
    return Tensors{x[0] * add_(x[1], amax(x[0], -1, true))};
  };
  check(function, {small_integers({7, 600}), small_integers({7, 1})});
}

TEST_CASE("reductions and scans are right along every axis, ties and NaN included") {
  const TensorFunction function = on_each([](const Tensor& x) {
    Tensors results;
    for (int axis = 0; axis < 2; ++axis) {
      const auto [running, where] = cummax(x, axis);
      results.insert(results.end(),
                     {sum(x, axis), argmin(x, axis), cumsum(x, axis), running, where});
    }
    return results;
  });
  const Tensor spoiled = small_integers({300, 12});
  fill_(select(select(spoiled, 0, 170), 0, 5), NAN);
  const Tensors arguments{spoiled, small_integers({40, 520}, DType::i16),
                          small_integers({3, 2500}, DType::f64)};
  check_on(narrow_warps(), false, function, arguments);
  check_on(wide_warps(), false, function, {arguments[0], arguments[1]});
  check_on(wide_warps(), true, function, {arguments[0]});
}

TEST_CASE("a long sum keeps its accuracy") {
  const auto function = compile([](const Tensor& x) { return sum(x, 0); }, {.dynamic = true});
  function(moved({ones({4, 8})}, narrow_warps())[0]);
  const Tensor tenths = expand(moved({full({1, 8}, 0.1)}, narrow_warps())[0], {30000, 8});
  check_same(function(contiguous(tenths)).to("cpu"), full({8}, 3000.0), 1e-6);
}

TEST_CASE("scatters combine atomically in every dtype") {
  const Tensor index = randint(0, 7, {300});
  Tensors arguments{index};
  for (const DType dtype : {DType::f32, DType::f64, DType::f16, DType::i8, DType::u8, DType::i16,
                            DType::i32, DType::i64, DType::boolean}) {
    arguments.push_back(small_integers({300}, dtype));
  }
  const auto function = [](In x) {
    Tensors results;
    for (const Tensor& values : std::span(x).subspan(1)) {
      for (const char* how : {"sum", "amin", "amax"}) {
        results.push_back(scatter_reduce(narrow(values, 0, 0, 7), 0, x[0], values, how));
      }
    }
    results.push_back(scatter_reduce(narrow(x[7], 0, 0, 7), 0, x[0], x[7] | 1, "prod"));
    return results;
  };
  CHECK(has(check(function, arguments), "combine("));
}

TEST_CASE("deterministic scatters use no atomics, and give the CPU's bits") {
  const auto function = [](In x) {
    return Tensors{index_add(x[0], 0, x[1], x[2]), scatter_add(x[0], 0, x[3], x[2]),
                   index_put(x[0], {x[1], flip(x[1], 0)}, select(x[2], 1, 0), true),
                   scatter_reduce(x[0], 0, x[3], x[2], "amin")};
  };
  const auto draw = [](int updates) {
    return Tensors{randn({9, 12}, DType::f64), randint(0, 7, {updates}),
                   randn({updates, 12}, DType::f64), randint(0, 9, {updates, 12})};
  };
  for (const bool dynamic : {false, true}) {
    const Device gpu = dynamic ? wide_warps() : narrow_warps();
    const auto compiled = compile(function, {.dynamic = dynamic});
    use_deterministic_algorithms(true);
    const std::shared_ptr<void> restore(nullptr,
                                        [](void*) { use_deterministic_algorithms(false); });
    for (const int updates : dynamic ? std::vector{30, 70, 0} : std::vector{200}) {
      const Tensors arguments = draw(updates);
      const Tensors results = moved(compiled(moved(arguments, gpu)), "cpu");
      const Tensors expected = function(arguments);
      for (std::size_t index = 0; index < results.size(); ++index) {
        check_same(results[index], expected[index]);
      }
    }
    const std::string source = compiled.dump("cuda");
    CHECK_FALSE(has(source.substr(source.find("__global__")), "combine("));
  }
}

TEST_CASE("an atomic sum keeps subnormals") {
  const auto function = compile([](In x) { return index_add(x[0], 0, x[1], x[2]); });
  const Tensors arguments{zeros({2}), zeros({64}, DType::i64), full({64}, 0x1p-140)};
  check_values(function(moved(arguments, narrow_warps())).to("cpu"), {2}, {0x1p-134, 0});
}

TEST_CASE("of the values that a scatter puts in one place, the last stays") {
  const auto function = [](In x) {
    return Tensors{index_copy(x[0], 0, x[1], x[2]), scatter(x[0], 0, x[3], x[2]),
                   index_put(x[0], {x[1], flip(x[1], 0)}, select(x[2], 1, 0)),
                   index_fill(x[0], 1, x[1], 5)};
  };
  check(function,
        {zeros({9, 12}), randint(0, 9, {200}), randn({200, 12}), randint(0, 9, {200, 12})});
}

TEST_CASE("sorts are stable for rows of any length") {
  const TensorFunction function =
      on_each([](const Tensor& x) { return Tensors{argsort(x, -1), std::get<1>(topk(x, 2, -1))}; });
  check(function, {small_integers({70, 3}), t(small_integers({100, 5}, DType::f64)),
                   small_integers({2, 4500}, DType::i32)});

  const auto grows = compile([](const Tensor& x) { return argsort(x); }, {.dynamic = true});
  for (const int length : {40, 2, 64, 65, 256, 257, 1100, 0}) {
    const Tensor keys = small_integers({2, length});
    check_same(grows(keys.to(wide_warps())).to("cpu"), argsort(keys));
  }
}

TEST_CASE("a failed check is reported, and idle threads fail none") {
  const auto function =
      compile([](In x) { return sum(floor_divide(index_select(x[0], 0, x[1]), x[2])); });
  const Tensor table = counting({5}, DType::i64);
  const auto run = [&](const Tensor& index, const Tensor& divisors) {
    return function(moved({table, index, divisors}, narrow_warps())).to("cpu");
  };
  const Tensor fours = full({37}, 4, DType::i64);
  check_values(run(fours, fours), {}, {37});
  check_error(Error::Kind::index, "5", [&] { return run(fours + 1, fours); });
  check_error(Error::Kind::arithmetic, "floor_divide", [&] { return run(fours, fours - 4); });
}

/// Where `empty` would launch a kernel over all of it.
Tensor unfilled_bytes(runtime::Extents sizes, runtime::Extents strides) {
  const runtime::gpu::Queue queue(narrow_warps());
  return frontend::make_tensor(
      queue.allocate_array(DType::u8, std::move(sizes), std::move(strides)));
}

TEST_CASE("elements past 2^31 are reached, with 32-bit indices only where sizes allow") {
  constexpr std::int64_t width = (std::int64_t{1} << 31) + 64;
  const Tensor values = small_integers({3, 64}, DType::u8);
  const Tensor far_apart = unfilled_bytes({3, 64}, {width, 1});
  for (const bool dynamic : {false, true}) {
    const auto function = compile(
        [](const Tensor& x, const Tensor& y) {
          copy_(x, y);
          return sum(x, 0) + sum(x, 1, true);
        },
        {.dynamic = dynamic});
    check_same(function(far_apart, values.to(narrow_warps())).to("cpu"),
               sum(values, 0) + sum(values, 1, true));
    check_same(contiguous(far_apart).to("cpu"), values);
  }

  const auto loop_of = [](std::int64_t count) {
    const auto function = compile([](const Tensor& x) { return x + 1; });
    function.prepare(Tensor::meta({count}, DType::u8));
    const std::string source = function.dump("cuda");
    return source.substr(source.rfind("for ("));
  };
  CHECK_FALSE(has(loop_of(std::int64_t{1} << 30), "i64"));
  CHECK(has(loop_of(width), "const i64"));
}

}  // namespace
}  // namespace frit::testing
