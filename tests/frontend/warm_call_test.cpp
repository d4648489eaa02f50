// Counts this thread's allocations and exclusive locks, by standing in for the C++ and C libraries.

#include <dlfcn.h>
#include <doctest/doctest.h>
#include <frit/frit.h>
#include <pthread.h>

#include <cstdlib>
#include <new>

#include "runtime/core/allocator.h"
#include "support/tensors.h"

namespace {

struct Counts {
  int allocations = 0;
  int exclusive_locks = 0;
};

Counts& counts() {
  thread_local Counts counted;
  return counted;
}

template <class Lock>
int take_counted(const char* name, Lock* lock) {
  ++counts().exclusive_locks;
  thread_local const auto take = reinterpret_cast<int (*)(Lock*)>(dlsym(RTLD_NEXT, name));
  return take(lock);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
void* operator new(std::size_t bytes) {
  ++counts().allocations;
  void* const memory = std::malloc(bytes);
  return memory != nullptr ? memory : throw std::bad_alloc();
}
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++counts().allocations;
  return std::malloc(bytes);
}
void operator delete(void* memory) noexcept {
  std::free(memory);
}
void operator delete(void* memory, std::size_t /*bytes*/) noexcept {
  std::free(memory);
}

extern "C" int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
  return take_counted("pthread_mutex_lock", mutex);
}
extern "C" int pthread_rwlock_wrlock(pthread_rwlock_t* lock) noexcept {
  return take_counted("pthread_rwlock_wrlock", lock);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace frit::testing {
namespace {

template <class Call>
Counts counts_of(const Call& call) {
  counts() = {};
  call();
  return counts();
}

template <class Call>
void check_warm_call(int outputs, const Call& call) {
  const Counts cold = counts_of(call);
  const Counts warm = counts_of(call);
  REQUIRE(cold.allocations > 100);
  REQUIRE(cold.exclusive_locks > 0);
  // An output is a handle and its elements.
  CHECK(warm.allocations == 2 * outputs);
  CHECK(warm.exclusive_locks == 0);
}

TEST_CASE("with trace_once, a warm call allocates its outputs alone, and takes no exclusive lock" *
          doctest::skip(runtime::is_allocator_replaced())) {
  const Tensor x = randn({8});
  const Tensor y = randn({8});
  const Options once{.trace_once = true};
  const auto tiny = [](const Tensor& a, const Tensor& b) { return (a * b + 1) * a; };
  SUBCASE("with static sizes") {
    check_warm_call(1, [&, compiled = compile(tiny, once)] { compiled(x, y); });
  }
  SUBCASE("with symbolic sizes") {
    check_warm_call(1, [&, compiled = compile(tiny, {.dynamic = true, .trace_once = true})] {
      compiled(x, y);
    });
  }
  SUBCASE("with numbers, a captured tensor and two outputs") {
    const auto compiled = compile([&](const Tensor& a, const Scalar& scale,
                                      int count) { return std::pair(a * scale + y, a * count); },
                                  once);
    check_warm_call(2, [&] { compiled(x, 0.5, 3); });
  }
  SUBCASE("that writes its input") {
    const auto compiled = compile([](const Tensor& a, const Tensor& b) { a += b; }, once);
    check_warm_call(0, [&] { compiled(x, y); });
  }
  SUBCASE("into the caller's tensor") {
    const Tensor result = zeros({8});
    check_warm_call(0, [&, compiled = compile(tiny, once)] { compiled.into(result, x, y); });
  }
  SUBCASE("with temporaries and scratch") {
    const Tensor matrix = randn({100, 100});
    const auto compiled = compile([](const Tensor& a) { return sum(softmax(softmax(a, 1), 0), 1); },
                                  {.threads = 1, .trace_once = true});
    check_warm_call(1, [&] { compiled(matrix); });
  }
}

TEST_CASE("a warm call that runs its body infers nothing, and takes no exclusive lock" *
          doctest::skip(runtime::is_allocator_replaced())) {
  constexpr int ops = 20;
  const Tensor weight = randn({1});
  const auto compiled = compile(
      [&](Tensor x) {
        for (int op = 0; op < ops; op += 2) {
          x = x * weight + x.size(0);
        }
        return x;
      },
      {.dynamic = true});
  const Tensor x = randn({8});
  compiled(randn({5}));
  const Counts warm = counts_of([&] { compiled(x); });
  // An op has lists of operands, of arguments and of results.
  CHECK(warm.allocations <= (3 * ops) + 4);
  CHECK(warm.exclusive_locks == 0);
}

}  // namespace
}  // namespace frit::testing
