#pragma once

#include <cstddef>
#include <memory>

namespace frit::runtime {

inline constexpr std::size_t allocation_alignment = 64;

/// Freed memory is kept for reuse for a few seconds, up to this many bytes. See page_heap.h.
inline constexpr std::size_t max_cached_bytes = std::size_t{1} << 30;

/// Uninitialised memory, never null. Any thread may call this, and any thread may drop the result.
/// Raises an error of kind `resource` if there is not enough.
std::shared_ptr<std::byte> allocate(std::size_t bytes);

/// Raises as `allocate` does unless that much could be had now. It is for use before a library
/// that ends the process when it runs out.
void require_free_memory(std::size_t bytes);

std::size_t cached_bytes();
void release_cached_memory();

using Allocator = std::shared_ptr<std::byte> (*)(std::size_t bytes);

/// Until it is given null, `replacement` serves every allocation of the process and no block is
/// reused. Sanitizers do not see generated code, so the fuzzer puts guard pages around its memory.
/// Under AddressSanitizer, from which reuse would hide faults, there is always a replacement.
void replace_allocator(Allocator replacement);
bool is_allocator_replaced();

}  // namespace frit::runtime
