#include "runtime/core/team.h"

#include <omp.h>
#include <sched.h>
#include <strings.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <thread>
#include <utility>

#include "runtime/core/cpu_quota.h"
#include "runtime/core/fork.h"

namespace frit::runtime {
namespace {

using Clock = std::chrono::steady_clock;
using Job = std::function<void(int)>;

/// A program with fewer jobs than this would gain nothing from a region of its own.
constexpr std::uint64_t jobs_before_holding = 2;

/// OpenMP counts the processors that the process may use, but not the share of their time.
int default_team_size() {
  static const int limit =
      std::getenv("OMP_NUM_THREADS") != nullptr ? largest_team : cpu_quota().value_or(largest_team);
  return std::min(omp_get_max_threads(), limit);
}

/// How long a thread spins before it sleeps. Waking takes tens of microseconds, which is little
/// after a wait this long. Threads that outnumber the processors would only delay each other.
Clock::duration spin_time(int size) {
  static const int most_spinning = [] {
    const char* const policy = std::getenv("OMP_WAIT_POLICY");
    return policy != nullptr && strcasecmp(policy, "passive") == 0 ? 0 : omp_get_num_procs();
  }();
  return std::chrono::milliseconds(size <= most_spinning ? 1 : 0);
}

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

/// Passes jobs from the first thread of a region, the leader, to the others. Unlike a barrier, it
/// never makes the leader wait for a thread that has not begun, as one may not on a busy machine.
class HeldTeam {
 public:
  explicit HeldTeam(int size) : size_(size), spin_time_(spin_time(size)) {}

  [[nodiscard]] int size() const { return size_; }

  void lead(const Job& job) {
    job_ = &job;
    inside_ += is_open;
    post(one_job);
    job(0);
    for (std::uint32_t inside = inside_ -= is_open; inside != 0;) {
      inside = await_change(inside_, inside);
    }
  }

  void dismiss() { post(is_dismissed); }

  void serve(int thread) {
    for (std::uint32_t seen = 0; (seen & is_dismissed) == 0; seen = await_change(posted_, seen)) {
      if ((inside_++ & is_open) != 0) {
        (*job_)(thread);
      }
      if (--inside_ == 0) {
        inside_.notify_one();
      }
    }
  }

 private:
  using Word = std::atomic<std::uint32_t>;

  static constexpr std::uint32_t is_dismissed = 1;
  static constexpr std::uint32_t one_job = 2;
  static constexpr std::uint32_t is_open = 1U << 31;

  void post(std::uint32_t news) {
    posted_ += news;
    posted_.notify_all();
  }

  [[nodiscard]] std::uint32_t await_change(const Word& word, std::uint32_t old) const {
    constexpr int spins_between_clocks = 32;
    const Clock::time_point end = Clock::now() + spin_time_;
    do {
      for (int spin = 0; spin < spins_between_clocks; ++spin) {
        if (const std::uint32_t now = word; now != old) {
          return now;
        }
        relax();
      }
    } while (Clock::now() < end);
    word.wait(old);
    return word;
  }

  int size_;
  Clock::duration spin_time_;
  /// Counts the jobs. Idle threads watch it, so it has a cache line of its own.
  alignas(64) Word posted_ = 0;
  /// The number of threads in the job besides the leader, and whether more may enter.
  alignas(64) Word inside_ = 0;
  const Job* job_ = nullptr;
};

struct ThisThread {
  /// The team that it leads. Null while it is inside a job.
  HeldTeam* held = nullptr;
  std::uint64_t forks = 0;
  bool has_served = false;
};

ThisThread& this_thread() {
  thread_local ThisThread state;
  return state;
}

/// Linux often starts a thread on its leader's processor, where the two would take turns to spin at
/// OpenMP's barriers for several ticks. A thread that wakes from a sleep gets an idle processor.
void leave_processor_if_new(int leaders_processor) {
  if (!std::exchange(this_thread().has_served, true) && sched_getcpu() == leaders_processor) {
    std::this_thread::sleep_for(std::chrono::microseconds(1));
  }
}

}  // namespace

int team_size(int threads) {
  const HeldTeam* const held = this_thread().held;
  if (held != nullptr) {
    return threads > 0 ? std::min(threads, held->size()) : held->size();
  }
  // libgomp's pool does not survive a fork, and a child that used it would hang.
  if (threads == 1 || is_forked_child() || omp_in_parallel() != 0) {
    return 1;
  }
  return std::min(threads > 0 ? threads : default_team_size(), largest_team);
}

void run_on_team(int threads, const Job& job) {
  ThisThread& self = this_thread();
  if (HeldTeam* const held = std::exchange(self.held, nullptr)) {
    held->lead(job);
    self.held = held;
    return;
  }
  ++self.forks;
  const int processor = sched_getcpu();
#pragma omp parallel num_threads(team_size(threads))
  {
    const int thread = omp_get_thread_num();
    if (thread != 0) {
      leave_processor_if_new(processor);
    }
    job(thread);
  }
}

bool holds_team() {
  return this_thread().held != nullptr;
}

void hold_team(int threads, const std::function<bool()>& step) {
  ThisThread& self = this_thread();
  for (const std::uint64_t before = self.forks; self.forks - before < jobs_before_holding;) {
    if (!step()) {
      return;
    }
  }
  HeldTeam team(team_size(threads));
  std::exception_ptr error;
#pragma omp parallel num_threads(team.size())
  if (const int thread = omp_get_thread_num(); thread != 0) {
    team.serve(thread);
  } else {
    self.held = &team;
    try {
      while (step()) {
      }
    } catch (...) {
      error = std::current_exception();
    }
    self.held = nullptr;
    team.dismiss();
  }
  if (error) {
    std::rethrow_exception(error);
  }
}

}  // namespace frit::runtime
