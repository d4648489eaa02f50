#include <doctest/doctest.h>
#include <frit/frit.h>

#include <atomic>
#include <semaphore>
#include <thread>

#include "support/processes.h"

namespace frit::testing {
namespace {

/// Large enough for threads, and for the cache of freed memory.
constexpr std::int64_t length = 1 << 17;

Tensor total(const Tensor& x) {
  return sum(x * 2);
}

TEST_CASE("a forked child runs what its parent ran on threads, and compiles more") {
  const auto function = compile(total, {.threads = 2});
  const Tensor x = randn({length});
  const double expected = function(x).item();
  CHECK(status_in_child([&] {
          return function(x).item() == expected && function(ones({3, 5})).item() == 30;
        }) == 0);
}

TEST_CASE("a child compiles a function that another thread was tracing") {
  std::binary_semaphore tracing(0);
  std::binary_semaphore may_finish(0);
  const pid_t parent = getpid();
  const auto function = compile([&](const Tensor& x) {
    if (getpid() == parent) {
      tracing.release();
      may_finish.acquire();
    }
    return total(x);
  });
  double result = 0;
  std::jthread tracer([&] { result = function(ones({4})).item(); });
  tracing.acquire();
  CHECK(status_in_child([&] { return function(ones({4})).item() == 8; }) == 0);
  may_finish.release();
  tracer.join();
  CHECK(result == 8);
}

TEST_CASE("a child may be forked by the function that is traced") {
  pid_t child = -1;
  const auto function = compile([&](const Tensor& x) {
    child = child == -1 ? fork() : child;
    return total(x);
  });
  const bool is_right = function(ones({4})).item() == 8 && function(ones({2, 3})).item() == 12;
  if (child == 0) {
    _exit(is_right ? 0 : 1);
  }
  CHECK(is_right);
  CHECK(status_of(child) == 0);
}

TEST_CASE("a child may be forked while other threads call, write, dump and reset") {
  const Tensor weight = ones({length});
  const auto function =
      compile([&](const Tensor& x) { return x * total(weight); }, {.threads = 1, .freeze = true});
  const auto is_right = [&] { return max(function(ones({1}))).item() == 2 * length; };
  const auto reset = [&] {
    function.reset();
    return is_right();
  };
  const auto other = compile(total);
  other.prepare(weight);
  const std::vector<std::function<void()>> tasks{is_right, reset, [] { ones({length}) += 1; },
                                                 [&] { static_cast<void>(other.dump("asm")); }};
  std::vector<std::jthread> threads;
  threads.reserve(tasks.size());
  for (const auto& task : tasks) {
    threads.emplace_back([&task](const std::stop_token& token) {
      while (!token.stop_requested()) {
        task();
      }
    });
  }
  for (int child = 0; child < 12; ++child) {
    CHECK(status_in_child([&] { return is_right() && reset(); }) == 0);
  }
}

/// Tables and LLVM are set up on first use, so this needs a process of its own.
TEST_CASE("forks in a fresh process" * doctest::skip()) {
  const auto is_right = [] { return compile(total)(ones({4})).item() == 8; };
  std::atomic<bool> is_done = false;
  const std::jthread first([&] {
    CHECK(is_right());
    is_done = true;
  });
  std::vector<pid_t> children;
  while (!is_done && children.size() < 12) {
    std::this_thread::yield();
    children.push_back(start_child(is_right));
  }
  for (const pid_t child : children) {
    CHECK(status_of(child) == 0);
  }
}

TEST_CASE("a child may be forked during the first use of frit") {
  CHECK(status_in_child([] {
          execl("/proc/self/exe", "test", "--no-skip", "--minimal",
                "--test-case=forks in a fresh process", nullptr);
          return false;
        }) == 0);
}

}  // namespace
}  // namespace frit::testing
