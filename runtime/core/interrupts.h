#pragma once

#include <cstdint>

// Lets a host, such as Python, stop long work when the user presses Ctrl-C.
namespace frit::runtime {

/// `check` throws if the work on this thread should stop. It may run users' code.
void set_interrupt_check(void (*check)());

/// Runs the check between the steps of one piece of work. The check may have to wait for a lock, so
/// it runs at most ten times a second, and never in work that takes less than a tenth of one.
class InterruptPoll {
 public:
  explicit InterruptPoll(bool has_many_steps = true);

  [[nodiscard]] bool is_due() const { return due_ != never && has_waited(); }

  void between_steps() {
    if (is_due()) {
      check();
    }
  }

 private:
  static constexpr std::int64_t never = -1;

  [[nodiscard]] bool has_waited() const;
  void check();

  /// In milliseconds.
  std::int64_t due_ = never;
};

}  // namespace frit::runtime
