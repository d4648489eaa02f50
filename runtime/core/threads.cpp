#include "runtime/core/threads.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <exception>

#include "runtime/core/float_state.h"
#include "runtime/core/team.h"

namespace frit::runtime {
namespace {

/// In instructions: a few microseconds, which is what starting and joining a team takes.
constexpr double least_work_per_worker = 20'000;
/// The same for a team that is held, whose threads are already waiting for work.
constexpr double least_work_per_held_worker = 5'000;
constexpr double least_work_per_chunk = 60'000;
constexpr double most_chunks_per_worker = 8;

double work_of(std::int64_t items, std::int64_t item_cost) {
  return static_cast<double>(items) * static_cast<double>(std::max<std::int64_t>(item_cost, 1));
}

/// A range cut into one share of a few chunks for each worker. A worker begins with its own share,
/// which its cache may hold from the last call, and then helps those that have fallen behind.
class Shares {
 public:
  Shares(std::int64_t items, double work, int workers) : items_(items), workers_(workers) {
    const auto wanted = static_cast<std::int64_t>(
        std::min(work / workers / least_work_per_chunk, most_chunks_per_worker));
    chunks_per_share_ = std::clamp<std::int64_t>(wanted, 1, items / workers);
    for (int share = 0; share < workers; ++share) {
      claimed_[share].chunks = 0;
    }
  }

  void work(int worker, RangeBody body) {
    for (int turn = 0; turn < workers_; ++turn) {
      const int share = (worker + turn) % workers_;
      for (std::int64_t next = claim(share); next < chunks_per_share_; next = claim(share)) {
        const std::int64_t chunk = share * chunks_per_share_ + next;
        body(start_of(chunk), start_of(chunk + 1), worker);
      }
    }
  }

 private:
  /// On a cache line of its own. A std::atomic would be zeroed for absent workers too.
  struct alignas(64) Claimed {
    std::int64_t chunks;
  };

  std::int64_t claim(int share) {
    return std::atomic_ref(claimed_[share].chunks).fetch_add(1, std::memory_order_relaxed);
  }

  [[nodiscard]] std::int64_t start_of(std::int64_t chunk) const {
    const std::int64_t chunks = chunks_per_share_ * workers_;
    return items_ / chunks * chunk + items_ % chunks * chunk / chunks;
  }

  std::int64_t items_;
  int workers_;
  std::int64_t chunks_per_share_;
  std::array<Claimed, largest_team> claimed_;
};

}  // namespace

int worker_count(std::int64_t items, std::int64_t item_cost, int threads) {
  if (items < 2 || work_of(items, item_cost) < least_work_per_held_worker) {
    return 1;
  }
  const double least = holds_team() ? least_work_per_held_worker : least_work_per_worker;
  const double worthwhile = std::min(work_of(items, item_cost) / least, static_cast<double>(items));
  return worthwhile < 2 ? 1 : static_cast<int>(std::min<double>(worthwhile, team_size(threads)));
}

void parallel_for(std::int64_t items, std::int64_t item_cost, int threads, RangeBody body) {
  if (items <= 0) {
    return;
  }
  const int workers = worker_count(items, item_cost, threads);
  if (workers == 1) {
    body(0, items, 0);
    return;
  }

  Shares shares(items, work_of(items, item_cost), workers);
  const FloatState callers = FloatState::current();
  std::atomic<int> raised = 0;
  std::atomic_flag has_failed;
  std::exception_ptr error;
  const auto job = [&](int worker) {
    // The team keeps its full size, because libgomp ends the threads that a smaller one leaves out.
    if (worker >= workers) {
      return;
    }
    try {
      // The pool may serve other libraries too, so each thread gets its own mode back.
      const FloatScope scope(callers);
      shares.work(worker, body);
      if (const int flags = FloatState::current().raised(); flags != callers.raised()) {
        raised |= flags;
      }
    } catch (...) {
      if (!has_failed.test_and_set()) {
        error = std::current_exception();
      }
    }
  };
  run_on_team(threads, std::cref(job));
  if (raised != 0) {
    callers.with_raised(raised).install();
  }
  if (error) {
    std::rethrow_exception(error);
  }
}

}  // namespace frit::runtime
