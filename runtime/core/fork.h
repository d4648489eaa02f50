#pragma once

#include <pthread.h>

// A forked child has only the thread that forked. These keep it from inheriting what another thread
// had locked or half written.
namespace frit::runtime {

/// While any of these lives, `fork` waits. They may nest. Users' code must not run under one, since
/// it may need something that the forking thread holds, such as Python's interpreter lock.
class ForkDelay {
 public:
  ForkDelay();
  ~ForkDelay();
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
};

/// A shared mutex that, in a forked child, no other thread holds. What it guards must change only
/// under a `ForkDelay`. Readers cannot starve a writer, so they must not nest.
class ForkSafeMutex {
 public:
  ForkSafeMutex();
  ~ForkSafeMutex();
  ForkSafeMutex(const ForkSafeMutex&) = delete;
  ForkSafeMutex& operator=(const ForkSafeMutex&) = delete;

  void lock();
  void unlock();
  void lock_shared() { pthread_rwlock_rdlock(&lock_); }
  void unlock_shared() { pthread_rwlock_unlock(&lock_); }

 private:
  friend class Forks;

  pthread_rwlock_t lock_;
  pthread_t writer_ = {};
  /// All of the process's are in one list.
  ForkSafeMutex* previous_ = nullptr;
  ForkSafeMutex* next_ = nullptr;
};

bool is_forked_child();

}  // namespace frit::runtime
