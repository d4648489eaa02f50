#include "runtime/core/allocator.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <mutex>
#include <new>
#include <optional>
#include <vector>

#include "ir/base/fail.h"
#include "runtime/core/fork.h"

namespace frit::runtime {
namespace {

/// Below this, malloc's per-thread caches are quicker than ours and take no lock.
constexpr std::size_t smallest_cached_bytes = std::size_t{16} << 10;
constexpr std::size_t largest_bytes = std::size_t{1} << 56;
constexpr std::size_t max_cached_blocks = 512;
constexpr std::size_t huge_page_bytes = std::size_t{2} << 20;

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

struct Block {
  void* allocation;
  std::byte* start;
  std::size_t capacity;
};

std::optional<Block> new_block(std::size_t capacity) {
  if (capacity < huge_page_bytes) {
    void* allocation = std::aligned_alloc(allocation_alignment, capacity);
    if (allocation == nullptr) {
      return std::nullopt;
    }
    return Block{allocation, static_cast<std::byte*>(allocation), capacity};
  }
  // Streams that start at the same place in their huge pages would fight over the same cache sets.
  static std::atomic<std::size_t> blocks_made = 0;
  const std::size_t stagger = blocks_made++ % 16 * (4096 + 4 * allocation_alignment);
  void* allocation = nullptr;
  if (posix_memalign(&allocation, huge_page_bytes, capacity + stagger) != 0) {
    return std::nullopt;
  }
  madvise(allocation, capacity + stagger, MADV_HUGEPAGE);
  return Block{allocation, static_cast<std::byte*>(allocation) + stagger, capacity};
}

/// Freed blocks, oldest first. Keeping them saves the page faults of fresh memory.
class BlockCache {
 public:
  /// Never destroyed, because tensors in static storage may outlive it.
  static BlockCache& instance() {
    static auto* const cache = new BlockCache;
    return *cache;
  }

  /// The block that was freed last is the likeliest to be in the processor's caches.
  std::optional<Block> take(std::size_t capacity) {
    const ForkDelay delay;
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find(blocks_.rbegin(), blocks_.rend(), capacity,  //
                                         &Block::capacity);
    if (found == blocks_.rend()) {
      return std::nullopt;
    }
    const Block block = *found;
    blocks_.erase(std::next(found).base());
    bytes_ -= capacity;
    return block;
  }

  void give(const Block& block) {
    if (block.capacity > max_cached_bytes) {
      std::free(block.allocation);
      return;
    }
    const ForkDelay delay;
    const std::lock_guard lock(mutex_);
    while (blocks_.size() == max_cached_blocks || bytes_ + block.capacity > max_cached_bytes) {
      free_oldest();
    }
    blocks_.push_back(block);
    bytes_ += block.capacity;
  }

  void clear() {
    const ForkDelay delay;
    const std::lock_guard lock(mutex_);
    while (!blocks_.empty()) {
      free_oldest();
    }
  }

  std::size_t bytes() {
    const ForkDelay delay;
    const std::lock_guard lock(mutex_);
    return bytes_;
  }

 private:
  BlockCache() { blocks_.reserve(max_cached_blocks); }

  void free_oldest() {
    std::free(blocks_.front().allocation);
    bytes_ -= blocks_.front().capacity;
    blocks_.erase(blocks_.begin());
  }

  std::mutex mutex_;
  std::vector<Block> blocks_;
  std::size_t bytes_ = 0;
};

std::shared_ptr<std::byte> allocate_small(std::size_t bytes) {
  auto padded = std::make_shared_for_overwrite<std::byte[]>(bytes + allocation_alignment);
  const auto address = reinterpret_cast<std::uintptr_t>(padded.get());
  std::byte* start = padded.get() + (round_up(address, allocation_alignment) - address);
  return {std::move(padded), start};
}

std::shared_ptr<std::byte> allocate_large(std::size_t bytes) {
  // Four size classes to each doubling, so that similar sizes share blocks.
  const std::size_t capacity = round_up(bytes, std::bit_floor(bytes) / 4);
  BlockCache& cache = BlockCache::instance();
  std::optional<Block> block = cache.take(capacity);
  if (!block) {
    block = new_block(capacity);
  }
  if (!block) {
    cache.clear();
    block = new_block(capacity);
  }
  if (!block) {
    out_of_memory(bytes);
  }
  return {block->start, [freed = *block](std::byte*) { BlockCache::instance().give(freed); }};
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
  return BlockCache::instance().bytes();
}

void release_cached_memory() {
  BlockCache::instance().clear();
}

void replace_allocator(Allocator replacement) {
  allocator_replacement = replacement != nullptr ? replacement : default_replacement;
}

bool is_allocator_replaced() {
  return allocator_replacement.load(std::memory_order_relaxed) != nullptr;
}

}  // namespace frit::runtime
