#include "runtime/core/threads.h"

#include <omp.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <exception>

#include "runtime/core/cpu_quota.h"
#include "runtime/core/float_state.h"
#include "runtime/core/fork.h"

namespace frit::runtime {
namespace {

/// In instructions: a few microseconds, which is what starting and joining a team takes.
constexpr double least_work_per_worker = 20'000;
constexpr double least_work_per_chunk = 60'000;
constexpr double most_chunks_per_worker = 8;
constexpr int most_workers = 256;

double work_of(std::int64_t items, std::int64_t item_cost) {
  return static_cast<double>(items) * static_cast<double>(std::max<std::int64_t>(item_cost, 1));
}

/// OpenMP counts the processors that the process may use, but not the share of their time.
int default_team_size() {
  static const int limit =
      std::getenv("OMP_NUM_THREADS") != nullptr ? most_workers : cpu_quota().value_or(most_workers);
  return std::min(omp_get_max_threads(), limit);
}

int team_size(int threads) {
  return std::min(threads > 0 ? threads : default_team_size(), most_workers);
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
  std::array<Claimed, most_workers> claimed_;
};

}  // namespace

int worker_count(std::int64_t items, std::int64_t item_cost, int threads) {
  const double worthwhile =
      std::min(work_of(items, item_cost) / least_work_per_worker, static_cast<double>(items));
  // libgomp's pool does not survive a fork, and a child that used it would hang.
  if (threads == 1 || worthwhile < 2 || is_forked_child() || omp_in_parallel() != 0) {
    return 1;
  }
  return static_cast<int>(std::min<double>(worthwhile, team_size(threads)));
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
  std::exception_ptr error;
  const FloatState callers = FloatState::current();
  std::atomic<int> raised = 0;
  // The team keeps its full size, because libgomp ends the threads that a smaller one leaves out.
#pragma omp parallel num_threads(team_size(threads))
  {
    try {
      if (const int worker = omp_get_thread_num(); worker < workers) {
        // The pool may serve other libraries too, so each thread gets its own mode back.
        const FloatScope scope(callers);
        shares.work(worker, body);
        if (const int flags = FloatState::current().raised(); flags != callers.raised()) {
          raised |= flags;
        }
      }
    } catch (...) {
#pragma omp critical(frit_parallel_for)
      error = std::current_exception();
    }
  }
  if (raised != 0) {
    callers.with_raised(raised).install();
  }
  if (error) {
    std::rethrow_exception(error);
  }
}

}  // namespace frit::runtime
