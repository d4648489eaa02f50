#include "runtime/core/fork.h"

#include <cstdint>
#include <ctime>
#include <mutex>

namespace frit::runtime {
namespace {

constexpr pthread_rwlock_t unlocked = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

}  // namespace

/// The process's delays and mutexes. All of it is constant-initialised, as other statics use it.
/// It is hidden because a process may hold several copies of the static runtime. Each registers
/// its handlers, which must not take the same lock twice.
class [[gnu::visibility("hidden")]] Forks {
 public:
  static void begin_delay() {
    if (delays_++ == 0) {
      pthread_rwlock_rdlock(&gate_);
    }
  }

  static void end_delay() {
    if (--delays_ == 0) {
      pthread_rwlock_unlock(&gate_);
    }
  }

  static void add(ForkSafeMutex& mutex) {
    const ForkDelay delay;
    const std::lock_guard lock(list_mutex_);
    mutex.next_ = first_;
    if (first_ != nullptr) {
      first_->previous_ = &mutex;
    }
    first_ = &mutex;
  }

  static void remove(const ForkSafeMutex& mutex) {
    const ForkDelay delay;
    const std::lock_guard lock(list_mutex_);
    (mutex.previous_ != nullptr ? mutex.previous_->next_ : first_) = mutex.next_;
    if (mutex.next_ != nullptr) {
      mutex.next_->previous_ = mutex.previous_;
    }
  }

  /// New delays queue behind a waiting fork. It lets them by now and then, because a delay under
  /// way may be waiting for one of their threads.
  static void before_fork() {
    timespec deadline{};
    do {
      clock_gettime(CLOCK_REALTIME, &deadline);
      ++deadline.tv_sec;
    } while (pthread_rwlock_timedwrlock(&gate_, &deadline) != 0);
  }

  static void after_fork_in_parent() { pthread_rwlock_unlock(&gate_); }

  static void after_fork_in_child() {
    is_child_ = true;
    gate_ = unlocked;
    for (ForkSafeMutex* mutex = first_; mutex != nullptr; mutex = mutex->next_) {
      const bool is_ours = pthread_equal(mutex->writer_, pthread_self()) != 0;
      mutex->lock_ = unlocked;
      mutex->writer_ = {};
      if (is_ours) {
        mutex->lock();
      }
    }
  }

  static bool is_child() { return is_child_; }

 private:
  static inline pthread_rwlock_t gate_ = unlocked;
  static inline thread_local int delays_ = 0;
  static inline std::mutex list_mutex_;
  static inline ForkSafeMutex* first_ = nullptr;
  static inline bool is_child_ = false;
};

namespace {

[[maybe_unused]] const int fork_handlers =
    pthread_atfork(Forks::before_fork, Forks::after_fork_in_parent, Forks::after_fork_in_child);

}  // namespace

ForkDelay::ForkDelay() {
  Forks::begin_delay();
}

ForkDelay::~ForkDelay() {
  Forks::end_delay();
}

ForkSafeMutex::ForkSafeMutex() : lock_(unlocked) {
  Forks::add(*this);
}

ForkSafeMutex::~ForkSafeMutex() {
  Forks::remove(*this);
  pthread_rwlock_destroy(&lock_);
}

void ForkSafeMutex::lock() {
  pthread_rwlock_wrlock(&lock_);
  writer_ = pthread_self();
}

void ForkSafeMutex::unlock() {
  writer_ = {};
  pthread_rwlock_unlock(&lock_);
}

bool is_forked_child() {
  return Forks::is_child();
}

}  // namespace frit::runtime

// A child would wait for ever on a function's static variable that another thread was initialising.
// So the linker sends the guards of all of them, LLVM's too, through these, which delay forks.
// Users link the static runtime without that option, which leaves the weak symbols unused.
extern "C" {

using Guard = std::int64_t;
[[gnu::weak]] int __real___cxa_guard_acquire(Guard* guard);
[[gnu::weak]] void __real___cxa_guard_release(Guard* guard);
[[gnu::weak]] void __real___cxa_guard_abort(Guard* guard);

int __wrap___cxa_guard_acquire(Guard* guard) {
  frit::runtime::Forks::begin_delay();
  const int must_initialize = __real___cxa_guard_acquire(guard);
  if (must_initialize == 0) {
    frit::runtime::Forks::end_delay();
  }
  return must_initialize;
}

void __wrap___cxa_guard_release(Guard* guard) {
  __real___cxa_guard_release(guard);
  frit::runtime::Forks::end_delay();
}

void __wrap___cxa_guard_abort(Guard* guard) {
  __real___cxa_guard_abort(guard);
  frit::runtime::Forks::end_delay();
}

}  // extern "C"
