#include "runtime/core/interrupts.h"

#include <atomic>
#include <ctime>

namespace frit::runtime {
namespace {

constexpr std::int64_t interval_milliseconds = 100;

constinit std::atomic<void (*)()> interrupt_check = nullptr;

/// The coarse clock is read from memory, in a few nanoseconds.
std::int64_t milliseconds_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return (now.tv_sec * 1000) + (now.tv_nsec / 1'000'000);
}

}  // namespace

void set_interrupt_check(void (*check)()) {
  interrupt_check = check;
}

InterruptPoll::InterruptPoll(bool has_many_steps) {
  if (has_many_steps && interrupt_check.load() != nullptr) {
    due_ = milliseconds_now() + interval_milliseconds;
  }
}

bool InterruptPoll::has_waited() const {
  return milliseconds_now() >= due_;
}

void InterruptPoll::check() {
  interrupt_check.load()();
  due_ = milliseconds_now() + interval_milliseconds;
}

}  // namespace frit::runtime
