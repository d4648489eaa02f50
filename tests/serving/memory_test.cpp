// Memory stays flat, and running out of it is an error. This file stands in for `operator new`.

#include <doctest/doctest.h>
#include <frit/frit.h>
#include <malloc.h>
#include <sys/resource.h>

#include <cstdlib>
#include <fstream>
#include <new>

#include "runtime/core/allocator.h"
#include "support/processes.h"
#include "support/tensors.h"

namespace {

/// If it is positive, that many allocations from now this thread's memory runs out, once.
thread_local std::int64_t allocations_until_failure = 0;

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
void* operator new(std::size_t bytes) {
  const bool fails = allocations_until_failure == 1;
  if (allocations_until_failure > 0) {
    --allocations_until_failure;
  }
  void* const memory = fails ? nullptr : std::malloc(bytes);
  return memory != nullptr ? memory : throw std::bad_alloc();
}
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(bytes);
}
void operator delete(void* memory) noexcept {
  std::free(memory);
}
void operator delete(void* memory, std::size_t /*bytes*/) noexcept {
  std::free(memory);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace frit::testing {
namespace {

using Kind = Error::Kind;

/// AddressSanitizer has a heap of its own, and reserves terabytes of addresses.
const bool is_sanitized = runtime::is_allocator_replaced();

struct Footprint {
  std::int64_t heap = 0;
  std::int64_t generated_code = 0;
  std::int64_t addresses = 0;
};

Footprint footprint() {
  const struct mallinfo2 heap = mallinfo2();
  Footprint bytes{static_cast<std::int64_t>(heap.uordblks + heap.hblkhd)};
  std::ifstream mappings("/proc/self/maps");
  for (std::string line; std::getline(mappings, line);) {
    const std::uint64_t begin = std::stoull(line, nullptr, 16);
    const std::uint64_t end = std::stoull(line.substr(line.find('-') + 1), nullptr, 16);
    const bool is_generated = line.find(" r-xp ") != std::string::npos && line.ends_with(" 0 ");
    bytes.addresses += static_cast<std::int64_t>(end - begin);
    bytes.generated_code += is_generated ? static_cast<std::int64_t>(end - begin) : 0;
  }
  return bytes;
}

/// A tenth more rounds go first, to fill whatever is cached.
void check_flat(int rounds, const std::function<void(int round)>& step) {
  const int warm_up = rounds / 10;
  for (int round = 0; round < warm_up; ++round) {
    step(round);
  }
  const Footprint before = footprint();
  for (int round = warm_up; round < warm_up + rounds; ++round) {
    step(round);
  }
  const Footprint after = footprint();
  CHECK(after.heap - before.heap < 64 << 10);
  CHECK(after.generated_code == before.generated_code);
}

void compile_and_drop(int factor) {
  const Tensor captured = full({300}, factor);
  const auto function = compile([&](const Tensor& x) { return x * factor + captured; });
  REQUIRE(*function(ones({300})).data<float>() == static_cast<float>(2 * factor));
}

TEST_CASE("a million calls with changing sizes leave memory flat" * doctest::skip(is_sanitized)) {
  const auto function = compile(
      [](const Tensor& x, const Scalar& scale) { return std::pair(x * scale - mean(x), x); },
      {.dynamic = true});
  std::vector<float> values(100);
  check_flat(1'000'000, [&](int round) {
    function(Tensor::wrap(values.data(), {2 + round % 97}), 0.5 * round);
  });
  CHECK(function.stats().compiles == 1);
}

TEST_CASE("10000 functions compiled and dropped leave memory flat" * doctest::skip(is_sanitized)) {
  // Most of the kernels come from the disk cache.
  check_flat(10'000, [](int round) { compile_and_drop(2 + round / 100); });
}

TEST_CASE("at scale: so do 10000 that all differ" * doctest::skip()) {
  check_flat(10'000, [](int round) { compile_and_drop(2 + round); });
}

TEST_CASE("machine code and captured tensors go with their function") {
  const Footprint before = footprint();
  bool is_freed = false;
  float value = 3;
  auto function =
      compile([captured = Tensor::wrap(&value, {}, {.deleter = [&] { is_freed = true; }})](
                  const Tensor& x) { return x * captured - 0.125; });
  CHECK(function(ones({})).item() == 2.875);
  CHECK(footprint().generated_code > before.generated_code);
  function = {};
  CHECK(is_freed);
  CHECK(footprint().generated_code == before.generated_code);
}

TEST_CASE("traces that fail leave memory flat" * doctest::skip(is_sanitized)) {
  const auto function = compile([](const Tensor& x) { return (x + ones({5000})).item(); });
  check_flat(1000, [&](int round) {
    check_error(Kind::trace, "cannot read", [&] { return function(ones({round + 1, 1})); });
  });
}

/// Fails one allocation of `attempt` after another, each `stride` later, until it needs no more.
void check_survives_failures(std::int64_t stride, const std::function<void()>& attempt,
                             const std::function<void()>& check) {
  std::int64_t failures = 0;
  for (bool has_failed = true; has_failed; ++failures) {
    allocations_until_failure = 1 + failures * stride;
    try {
      attempt();
    } catch (const std::bad_alloc&) {
      CHECK(allocations_until_failure == 0);
    } catch (const Error& error) {
      CHECK_MESSAGE(error.kind() == Kind::resource, error.what());
    }
    has_failed = std::exchange(allocations_until_failure, 0) == 0;
    check();
  }
  CHECK(failures > 2);
}

TEST_CASE("any allocation may fail, and the function works afterwards") {
  const Tensor weight = counting({6, 6});
  const Tensor x = counting({5, 6});
  const auto model = [&](const Tensor& input) { return sum(matmul(input, weight + 1), 1); };
  const Options options{.dynamic = true, .threads = 1, .freeze = true};
  // It holds the kernels, since LLVM cannot be unwound.
  const auto held = compile(model, options);
  const std::vector<double> expected = held(x).to_vector();

  SUBCASE("in eager ops") {
    check_survives_failures(1, [&] { model(x); }, [&] { CHECK(model(x).to_vector() == expected); });
  }
  SUBCASE("in a warm call whose frozen tensor has changed") {
    check_survives_failures(
        1, [&] { held(x); },
        [&] {
          CHECK(held(x).to_vector() == expected);
          weight += 0;
        });
  }
  SUBCASE("in a compile") {
    const auto function = compile(model, options);
    check_survives_failures(
        is_sanitized ? 401 : 53, [&] { function(x); },
        [&] {
          CHECK(function(x).to_vector() == expected);
          function.reset();
        });
  }
}

bool raises_resource_error(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.kind() == Kind::resource;
  }
  return false;
}

TEST_CASE("under a memory cap, calls and compiles raise" * doctest::skip(is_sanitized)) {
  const auto outer =
      compile([](const Tensor& x) { return unsqueeze(x, 1) * x; }, {.dynamic = true});
  const auto fresh = compile([](const Tensor& x) { return x * 0.375; });
  const Tensor small = ones({3});
  const Tensor large = ones({20'000});
  outer(small);
  const auto succeeds = [&] {
    runtime::release_cached_memory();
    rlimit limit{};
    getrlimit(RLIMIT_AS, &limit);
    const rlimit cap{static_cast<rlim_t>(footprint().addresses) + (4 << 20), limit.rlim_max};
    setrlimit(RLIMIT_AS, &cap);
    const bool all_raise = raises_resource_error([&] { outer(large); }) &&
                           raises_resource_error([&] { unsqueeze(large, 1) * large; }) &&
                           raises_resource_error([&] { fresh(small); });
    const bool small_works = sum(outer(small)).item() == 9;
    setrlimit(RLIMIT_AS, &limit);
    return all_raise && small_works && sum(fresh(small)).item() == 1.125;
  };
  CHECK(status_in_child(succeeds) == 0);
}

}  // namespace
}  // namespace frit::testing
