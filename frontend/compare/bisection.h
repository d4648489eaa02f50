#pragma once

#include <frit/compare.h>

#include <cstdint>
#include <span>

#include "frontend/compare/outcome.h"
#include "frontend/compile/variant.h"

namespace frit::frontend {

/// A call of a variant that differed from eager.
struct Mismatch {
  const Variant& variant;
  /// The value of each placeholder before the call.
  std::span<const runtime::Array> inputs;
  std::span<const std::int64_t> symbols;
  int threads;
  const Reachable& reachable;
  const Bounds& bounds;
  const Outcome& compiled;
};

/// Sets the report's cause and reproducer. It starts no compile once `seconds` have passed.
void find_cause(const Mismatch& mismatch, double seconds, Report& report);

}  // namespace frit::frontend
