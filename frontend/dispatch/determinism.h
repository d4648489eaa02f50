#pragma once

#include <optional>

namespace frit::frontend {

/// While it lives, it overrides `use_deterministic_algorithms` on this thread. A framework that
/// calls frit passes its own setting in this way.
class DeterminismScope {
 public:
  explicit DeterminismScope(bool is_required);
  ~DeterminismScope();
  DeterminismScope(const DeterminismScope&) = delete;
  DeterminismScope& operator=(const DeterminismScope&) = delete;

 private:
  std::optional<bool> outer_;
};

}  // namespace frit::frontend
