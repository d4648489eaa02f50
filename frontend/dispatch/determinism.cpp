#include "frontend/dispatch/determinism.h"

#include <frit/gpu.h>

#include <atomic>

namespace frit {
namespace {

struct Settings {
  std::atomic<bool> own = false;
  std::atomic<bool> frameworks = false;
};

Settings& settings() {
  static Settings service;
  return service;
}

}  // namespace

void use_deterministic_algorithms(bool mode) {
  settings().own = mode;
}

bool are_deterministic_algorithms_enabled() {
  return settings().own;
}

bool frontend::requires_determinism() {
  return settings().own || settings().frameworks;
}

void frontend::follow_framework_determinism(bool is_required) {
  settings().frameworks = is_required;
}

}  // namespace frit
