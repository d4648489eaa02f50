#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "runtime/core/allocator.h"

namespace frit::fuzz {

enum class Edge : std::uint8_t { start, end };

/// Memory between pages that fault when touched, with one edge `gap` bytes from its guard. It holds
/// garbage. Dropping it ends the process if a byte between it and the guards has been written.
std::shared_ptr<std::byte> allocate_guarded(std::size_t bytes, Edge edge, std::size_t gap = 0);

/// Gives guarded memory that is as near to the guard as frit's alignment allows.
runtime::Allocator guarding_allocator(Edge edge);

/// While it lives, all that frit allocates comes from the allocator.
class AllocatorScope {
 public:
  explicit AllocatorScope(runtime::Allocator allocator) { runtime::replace_allocator(allocator); }
  ~AllocatorScope() { runtime::replace_allocator(nullptr); }
  AllocatorScope(const AllocatorScope&) = delete;
  AllocatorScope& operator=(const AllocatorScope&) = delete;
};

}  // namespace frit::fuzz
