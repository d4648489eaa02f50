#pragma once

#include <ranges>
#include <utility>

#include "passes/decompositions/special/series.h"
#include "passes/decompositions/value.h"

namespace frit::passes {

/// Clenshaw's recurrence. Points far outside the range are clamped, so no unused branch overflows.
inline Value sum_of(const series::Series& series, const Value& point) {
  const double radius = (series.high - series.low) / 2;
  const Value doubled = call("clamp", (point - (series.low + radius)) * (2 / radius), -3.0, 3.0);
  Value next = point.builder().constant(0, point.dtype());
  Value after = next;
  for (const double term : series.terms | std::views::drop(1) | std::views::reverse) {
    after = std::exchange(next, call("addcmul", term - after, doubled, next));
  }
  return doubled * next * 0.5 + (series.terms.front() - after);
}

}  // namespace frit::passes
