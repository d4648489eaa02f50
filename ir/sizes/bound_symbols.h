#pragma once

// A *bound* symbol is a size that depends on data. Other symbols have their values when a call
// starts, and this kind gets its value from a `bind_size` on the way. Such symbols are numbered in
// the order in which they are bound.

#include <optional>
#include <span>

#include "ir/sizes/guards.h"

namespace frit::ir {

/// The last of the `bound` symbols that must have its value before the forms can be evaluated.
std::optional<int> last_needed(std::span<const SymInt> forms, std::span<const int> bound);
std::optional<int> last_needed(const Guard& guard, std::span<const int> bound);

}  // namespace frit::ir
