#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "runtime/core/fork.h"

namespace frit::frontend {

/// Medians over some calls of one variant.
struct Timings {
  std::vector<std::int64_t> symbols;
  /// One for each step of a CPU's program, and none on a GPU. Joined matmuls count as the first.
  std::vector<double> step_seconds;
  double seconds = 0;
  std::int64_t calls = 0;
};

/// What a variant keeps of its latest profile, for the page.
class LastTimings {
 public:
  [[nodiscard]] std::optional<Timings> get() const {
    const std::lock_guard lock(mutex_);
    return timings_;
  }

  void set(Timings timings) {
    const runtime::ForkDelay delay;
    const std::lock_guard lock(mutex_);
    timings_ = std::move(timings);
  }

 private:
  mutable runtime::ForkSafeMutex mutex_;
  std::optional<Timings> timings_;
};

}  // namespace frit::frontend
