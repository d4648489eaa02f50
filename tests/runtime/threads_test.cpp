#include "runtime/core/threads.h"

#include <doctest/doctest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <stdexcept>
#include <vector>

namespace frit::runtime {
namespace {

constexpr std::int64_t heavy = 1'000'000;

bool covers_once(std::int64_t items, std::int64_t cost, int threads) {
  std::vector<std::atomic<int>> visits(items);
  std::atomic<bool> well_formed = true;
  const int workers = worker_count(items, cost, threads);
  parallel_for(items, cost, threads, [&](std::int64_t begin, std::int64_t end, int worker) {
    if (begin >= end || worker >= workers) {
      well_formed = false;
    }
    for (std::int64_t item = begin; item < end; ++item) {
      ++visits[item];
    }
  });
  return well_formed && std::ranges::all_of(visits, [](const auto& count) { return count == 1; });
}

TEST_CASE("parallel_for visits every item once") {
  for (const int threads : {0, 1, 2, 5}) {
    for (const std::int64_t items : {0, 1, 2, 3, 17, 1000}) {
      for (const std::int64_t cost : {std::int64_t{0}, std::int64_t{100}, heavy, INT64_MAX}) {
        CHECK(covers_once(items, cost, threads));
      }
    }
  }
}

TEST_CASE("little work and nested work stay on one thread") {
  CHECK(worker_count(100, 10, 4) == 1);
  CHECK(worker_count(3, heavy, 4) == 3);
  std::atomic<int> nested = 0;
  parallel_for(2, heavy, 2,
               [&](std::int64_t, std::int64_t, int) { nested += worker_count(8, heavy, 2); });
  CHECK(nested == 2);
}

TEST_CASE("parallel_for passes on an exception") {
  const auto throwing = [](std::int64_t, std::int64_t, int) { throw std::range_error("body"); };
  CHECK_THROWS_AS(parallel_for(4, heavy, 2, throwing), std::range_error);
}

TEST_CASE("a forked child runs serially") {
  REQUIRE(covers_once(8, heavy, 2));
  const pid_t child = fork();
  if (child == 0) {
    _exit(worker_count(8, heavy, 2) == 1 && covers_once(8, heavy, 2) ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
}

}  // namespace
}  // namespace frit::runtime
