#include "runtime/core/allocator.h"

#include <sys/mman.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <new>

#include "ir/base/fail.h"
#include "runtime/core/page_heap.h"

namespace frit::runtime {
namespace {

/// Below this, malloc's per-thread caches are quicker than ours and take no lock.
constexpr std::size_t smallest_cached_bytes = std::size_t{16} << 10;
constexpr std::size_t largest_bytes = std::size_t{1} << 56;

std::size_t round_up(std::size_t value, std::size_t power_of_two) {
  return (value + power_of_two - 1) & ~(power_of_two - 1);
}

[[noreturn]] void out_of_memory(std::size_t bytes) {
  fail(Error::Kind::resource, "out of memory: cannot allocate {} bytes", bytes);
}

#ifdef __SANITIZE_ADDRESS__
std::shared_ptr<std::byte> allocate_exactly(std::size_t bytes) {
  void* memory = nullptr;
  if (posix_memalign(&memory, allocation_alignment, bytes) != 0) {
    out_of_memory(bytes);
  }
  return {static_cast<std::byte*>(memory), std::free};
}
constexpr Allocator default_replacement = allocate_exactly;
#else
constexpr Allocator default_replacement = nullptr;
#endif

std::atomic<Allocator> allocator_replacement = default_replacement;

/// Touches no page, so it costs two system calls.
bool can_map(std::size_t bytes) {
  void* const pages =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return pages != MAP_FAILED && munmap(pages, bytes) == 0;
}

std::shared_ptr<std::byte> allocate_small(std::size_t bytes) {
  auto padded = std::make_shared_for_overwrite<std::byte[]>(bytes + allocation_alignment);
  const auto address = reinterpret_cast<std::uintptr_t>(padded.get());
  std::byte* start = padded.get() + (round_up(address, allocation_alignment) - address);
  return {std::move(padded), start};
}

std::shared_ptr<std::byte> allocate_large(std::size_t bytes) {
  // Streams that start at the same place in their huge pages would fight over the same cache sets.
  constexpr std::size_t stagger = 4096 + (4 * allocation_alignment);
  static std::atomic<std::size_t> blocks_made = 0;
  const std::size_t places = bytes < PageHeap::huge_page_bytes ? 1 : 16;
  const std::size_t capacity = round_up(bytes, allocation_alignment) + ((places - 1) * stagger);
  std::byte* const block = PageHeap::instance().take(capacity);
  if (block == nullptr) {
    out_of_memory(bytes);
  }
  std::byte* const start = places == 1 ? block : block + (blocks_made++ % places * stagger);
  return {start, [block, capacity](std::byte*) { PageHeap::instance().give(block, capacity); }};
}

}  // namespace

std::shared_ptr<std::byte> allocate(std::size_t bytes) {
  if (bytes > largest_bytes) {
    out_of_memory(bytes);
  }
  if (const Allocator replacement = allocator_replacement.load(std::memory_order_relaxed)) {
    return replacement(bytes);
  }
  try {
    return bytes < smallest_cached_bytes ? allocate_small(bytes) : allocate_large(bytes);
  } catch (const std::bad_alloc&) {
    out_of_memory(bytes);
  }
}

void require_free_memory(std::size_t bytes) {
  if (!can_map(bytes)) {
    release_cached_memory();
    if (!can_map(bytes)) {
      out_of_memory(bytes);
    }
  }
}

std::size_t cached_bytes() {
  return PageHeap::instance().free_bytes();
}

void release_cached_memory() {
  PageHeap::instance().release();
}

void replace_allocator(Allocator replacement) {
  allocator_replacement = replacement != nullptr ? replacement : default_replacement;
}

bool is_allocator_replaced() {
  return allocator_replacement.load(std::memory_order_relaxed) != nullptr;
}

}  // namespace frit::runtime
