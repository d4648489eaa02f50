#include "runtime/core/team.h"

#include <doctest/doctest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <stdexcept>
#include <thread>
#include <vector>

#include "runtime/core/threads.h"

namespace frit::runtime {
namespace {

constexpr std::int64_t heavy = 1'000'000;

/// Runs empty jobs until the team is held, and then `body` as one step.
void with_held_team(int threads, const std::function<void()>& body) {
  hold_team(threads, [&] {
    if (!holds_team()) {
      run_on_team(threads, [](int) {});
      return true;
    }
    body();
    return false;
  });
}

/// Calls `body` on both threads of a team of two, since neither goes on until the other has come.
void on_both_threads(const std::function<void(int)>& body) {
  std::atomic<int> arrived = 0;
  parallel_for(2, heavy, 2, [&](std::int64_t, std::int64_t, int worker) {
    for (++arrived; arrived < 2;) {
      std::this_thread::yield();
    }
    body(worker);
  });
}

/// Each step reads what other threads wrote in the one before.
bool steps_see_each_other(int threads) {
  constexpr int size = 37;
  constexpr int steps = 500;
  std::vector<int> before(size);
  std::vector<int> after(size);
  int done = 0;
  hold_team(threads, [&] {
    parallel_for(size, heavy, threads, [&](std::int64_t begin, std::int64_t end, int) {
      for (std::int64_t item = begin; item < end; ++item) {
        after[item] = before[size - 1 - item] + 1;
      }
    });
    before.swap(after);
    return ++done < steps;
  });
  return std::ranges::count(before, steps) == size;
}

TEST_CASE("the steps of a held team run in order") {
  for (const int threads : {0, 1, 2, 7}) {
    CHECK(steps_see_each_other(threads));
    CHECK_FALSE(holds_team());
  }
}

TEST_CASE("several threads hold teams at once") {
  std::atomic<int> passed = 0;
  {
    std::vector<std::jthread> callers;
    callers.reserve(3);
    for (int caller = 0; caller < 3; ++caller) {
      callers.emplace_back([&] { passed += steps_see_each_other(2) ? 1 : 0; });
    }
  }
  CHECK(passed == 3);
}

TEST_CASE("steps that run no job hold no team") {
  int steps = 0;
  hold_team(2, [&] { return !holds_team() && ++steps < 10; });
  CHECK(steps == 10);
}

TEST_CASE("a held team wakes after a long serial step, and nested work stays on one thread") {
  std::atomic<int> nested = 0;
  with_held_team(2, [&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    on_both_threads([&](int) { nested += worker_count(8, heavy, 2); });
  });
  CHECK(nested == 2);
}

TEST_CASE("an exception from any thread lets go of the team") {
  for (const int thrower : {0, 1}) {
    const auto job = [&](int worker) {
      if (worker == thrower) {
        throw std::range_error("job");
      }
    };
    CHECK_THROWS_AS(with_held_team(2, [&] { on_both_threads(job); }), std::range_error);
    CHECK_FALSE(holds_team());
    CHECK(steps_see_each_other(2));
  }
}

TEST_CASE("a held team takes the caller's floating-point mode, and gives back its flags") {
  std::atomic<int> rounding_up = 0;
  std::feclearexcept(FE_ALL_EXCEPT);
  std::fesetround(FE_UPWARD);
  with_held_team(2, [&] {
    on_both_threads([&](int worker) {
      volatile float one = 1;
      volatile float tiny = 1e-20F;
      rounding_up += one + tiny > one ? 1 : 0;
      one = one / static_cast<float>(1 - worker);
    });
  });
  std::fesetround(FE_TONEAREST);
  CHECK(rounding_up == 2);
  CHECK(std::fetestexcept(FE_DIVBYZERO) != 0);
}

TEST_CASE("a child that is forked while another thread holds a team runs serially") {
  int status = -1;
  with_held_team(2, [&] {
    std::jthread([&] {
      const pid_t child = fork();
      if (child == 0) {
        _exit(team_size(2) == 1 && steps_see_each_other(2) ? 0 : 1);
      }
      waitpid(child, &status, 0);
    }).join();
  });
  CHECK(status == 0);
}

}  // namespace
}  // namespace frit::runtime
