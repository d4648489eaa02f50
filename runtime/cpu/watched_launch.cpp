#include "runtime/cpu/watched_launch.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>

#include "runtime/core/interrupts.h"

namespace frit::runtime {
namespace {

class Watcher {
 public:
  Watcher(std::int64_t items, std::span<Fault> faults)
      : items_(items),
        chunk_(std::max<std::int64_t>(items / (chunks_per_worker * std::ssize(faults)), 1)),
        faults_(faults) {
    for (Fault& fault : faults) {
      fault.watcher = this;
      fault.should_stop = [](Fault* own) {
        return static_cast<Watcher*>(own->watcher)->should_stop(*own);
      };
    }
  }

  /// Takes chunks until none is left. Loops may differ greatly in length, so there are many.
  void work(int worker, RangeBody run_items) {
    const Fault& fault = faults_[worker];
    while (!should_stop(fault)) {
      const std::int64_t begin = claimed_.fetch_add(chunk_);
      if (begin >= items_) {
        break;
      }
      run_items(begin, std::min(begin + chunk_, items_), worker);
      finished_ += chunk_;
    }
    // Only the calling thread can see an interrupt, so it keeps watch until the others are done.
    while (worker == 0 && finished_ < items_ && !should_stop(fault)) {
      std::this_thread::yield();
    }
  }

  void rethrow_interrupt() const {
    if (interrupt_) {
      std::rethrow_exception(interrupt_);
    }
  }

 private:
  static constexpr std::int64_t chunks_per_worker = 32;

  /// Generated code calls this, and no exception can pass through that.
  bool should_stop(const Fault& fault) noexcept {
    if (&fault == faults_.data() && !is_stopped_) {
      try {
        poll_.between_steps();
      } catch (...) {
        interrupt_ = std::current_exception();
        is_stopped_ = true;
      }
    }
    if (fault.check != 0) {
      is_stopped_ = true;
    }
    return is_stopped_;
  }

  std::int64_t items_;
  std::int64_t chunk_;
  std::span<Fault> faults_;
  std::atomic<std::int64_t> claimed_ = 0;
  std::atomic<std::int64_t> finished_ = 0;
  std::atomic<bool> is_stopped_ = false;
  InterruptPoll poll_;
  std::exception_ptr interrupt_;
};

}  // namespace

void run_watched(std::int64_t items, int threads, std::span<Fault> faults, RangeBody run_items) {
  Watcher watcher(items, faults);
  // Each of these items is a whole worker, and costs enough to be given a thread.
  constexpr std::int64_t cost_of_worker = 1'000'000;
  parallel_for(std::ssize(faults), cost_of_worker, threads,
               [&](std::int64_t /*begin*/, std::int64_t /*end*/, int worker) {
                 watcher.work(worker, run_items);
               });
  watcher.rethrow_interrupt();
}

}  // namespace frit::runtime
