// `make sanitize-threads` runs these under ThreadSanitizer.

#include <doctest/doctest.h>
#include <frit/frit.h>

#include <atomic>
#include <latch>
#include <thread>

#include "support/tensors.h"

namespace frit::testing {
namespace {

constexpr int thread_count = 16;

/// Starts all the threads at once, and counts the rounds that fail.
int failures_of(int rounds, const std::function<bool(int thread, int round)>& succeeds) {
  std::atomic<int> failures = 0;
  std::latch start(thread_count);
  std::vector<std::jthread> threads(thread_count);
  for (int thread = 0; thread < thread_count; ++thread) {
    threads[thread] = std::jthread([&, thread] {
      start.arrive_and_wait();
      for (int round = 0; round < rounds; ++round) {
        failures += succeeds(thread, round) ? 0 : 1;
      }
    });
  }
  threads.clear();
  return failures;
}

bool is_filled_with(const Tensor& tensor, double value) {
  return tensor.to_vector() == std::vector<double>(tensor.numel(), value);
}

TEST_CASE("16 threads with mixed shapes get right results, and each variant is compiled once") {
  Options options{.dynamic = true};
  SUBCASE("with live state") {}
  SUBCASE("with trace_once") {
    options.trace_once = true;
  }
  std::atomic<int> traces = 0;
  const auto function = compile(
      [&](const Tensor& x, const Scalar& scale) {
        ++traces;
        return sum(x * scale + 1, -1);
      },
      options);
  const auto is_right = [&](int thread, int round) {
    const int kind = (thread + round) % 6;
    const std::int64_t length = 2 + (thread * 37 + round * 11) % 90;
    Sizes sizes(kind % 3, 2 + thread % 3);
    sizes.emplace_back(length);
    const Tensor x = full(sizes, thread, kind < 3 ? DType::f32 : DType::f64);
    const Tensor totals = function(x, round + 0.5);
    return totals.rank() == kind % 3 &&
           is_filled_with(totals, static_cast<double>(length) * (thread * (round + 0.5) + 1));
  };
  CHECK(failures_of(24, is_right) == 0);
  // Three ranks in two dtypes.
  CHECK(traces == (options.trace_once ? 6 : 16 * 24));
  CHECK(function.stats().compiles == 6);
  CHECK(function.stats().eager_calls == 0);
}

TEST_CASE("sizes that differ between threads turn symbolic in one more compile") {
  const auto function = compile([](const Tensor& x) { return x * 3; });
  const auto is_right = [&](int thread, int round) {
    return is_filled_with(function(full({10 + thread + round}, 1.0 * thread)), 3 * thread);
  };
  CHECK(failures_of(8, is_right) == 0);
  CHECK(function.stats().compiles == 2);
}

TEST_CASE("threads share a frozen model whose kernels have threads of their own") {
  const Tensor weight = randn({64, 64}) / 8;
  const auto model = [&](const Tensor& x) {
    const Tensor hidden = matmul(x, weight * 2);
    const Tensor heads = reshape(hidden, {1, 2, -1, 64});
    const Tensor attended = scaled_dot_product_attention(heads, heads, heads);
    return std::get<0>(sort(softmax(attended, -1) * 64));
  };
  const Tensor x = randn({96, 64});
  const std::vector<double> expected =
      compile(model, {.threads = 1, .freeze = true})(x).to_vector();
  const auto function = compile(model, {.threads = 2, .freeze = true});
  CHECK(failures_of(2, [&](int, int) { return function(x).to_vector() == expected; }) == 0);
  CHECK(function.stats().compiles == 1);
  check_same(function(x), model(x), 1e-3);
}

TEST_CASE("a function may be reset and examined while it is called") {
  const Tensor offset = ones({});
  const auto function = compile([&](const Tensor& x) { return x + offset * 2; }, {.freeze = true});
  const auto is_right = [&](int thread, int round) {
    if (thread == 0) {
      function.reset();
    }
    const Tensor x = full({20'000}, 1.0 * round);
    // A write makes every frozen function look at what it depends on.
    x += thread;
    return function.stats().compiles <= 1 && max(function(x)).item() == round + thread + 2;
  };
  CHECK(failures_of(4, is_right) == 0);
}

TEST_CASE("threads compile, dump and drop functions of their own") {
  const auto is_right = [](int thread, int round) {
    const int factor = 2 + (thread + round) % 4;
    const auto function = compile([factor](const Tensor& x) { return x * factor; });
    return is_filled_with(function(ones({9})), factor) && !function.dump("llvm").empty();
  };
  CHECK(failures_of(2, is_right) == 0);
}

TEST_CASE("a trace that fails on one thread harms no other") {
  std::atomic<int> traces = 0;
  const auto function = compile([&](const Tensor& x) {
    Tensor result = x + 1;
    return ++traces <= 3 ? throw std::range_error("not yet") : result;
  });
  const auto is_right = [&](int, int) {
    try {
      return is_filled_with(function(ones({4})), 2);
    } catch (const std::range_error&) {
      // Eager ops work again on this thread.
      return !is_filled_with(ones({4}) + 1, 2);
    }
  };
  CHECK(failures_of(2, is_right) == 3);
  CHECK(function.stats().compiles == 1);
}

}  // namespace
}  // namespace frit::testing
