#pragma once

#include <functional>

#include "frontend/compare/reproducer.h"

namespace frit::cli {

struct Minimized {
  detail::Reproducer smallest;
  int trials = 0;
  /// False if the time ran out first.
  bool is_finished = true;
};

/// Takes outputs, nodes and sizes away for as long as what is left `fails`. It starts no trial once
/// `seconds` have passed.
Minimized minimize(detail::Reproducer start,
                   const std::function<bool(const detail::Reproducer&)>& fails, double seconds);

}  // namespace frit::cli
