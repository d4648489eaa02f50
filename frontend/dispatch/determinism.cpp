#include "frontend/dispatch/determinism.h"

#include <frit/gpu.h>

#include <atomic>
#include <utility>

namespace frit {
namespace {

std::atomic<bool>& process_setting() {
  static std::atomic<bool> setting = false;
  return setting;
}

std::optional<bool>& thread_setting() {
  thread_local std::optional<bool> setting;
  return setting;
}

}  // namespace

void use_deterministic_algorithms(bool mode) {
  process_setting() = mode;
}

bool are_deterministic_algorithms_enabled() {
  return thread_setting().value_or(process_setting());
}

frontend::DeterminismScope::DeterminismScope(bool is_required)
    : outer_(std::exchange(thread_setting(), is_required)) {}

frontend::DeterminismScope::~DeterminismScope() {
  thread_setting() = outer_;
}

}  // namespace frit
