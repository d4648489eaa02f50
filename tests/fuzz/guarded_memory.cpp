#include "fuzz/guarded_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>

namespace frit::fuzz {
namespace {

/// Wide enough that a row too many, of a tensor with long rows, still lands in it.
constexpr std::size_t guard_bytes = std::size_t{1} << 20;
/// In every dtype this makes a large number, which no bound on an error could hide.
constexpr std::byte garbage{0x7b};

std::size_t padding_for(std::size_t bytes, std::size_t multiple) {
  return (multiple - bytes % multiple) % multiple;
}

bool is_untouched(const std::byte* begin, const std::byte* end) {
  return begin == end || (*begin == garbage && std::memcmp(begin, begin + 1, end - begin - 1) == 0);
}

}  // namespace

std::shared_ptr<std::byte> allocate_guarded(std::size_t bytes, Edge edge, std::size_t gap) {
  const std::size_t usable = bytes + gap + padding_for(bytes + gap, getpagesize());
  const std::size_t mapped = usable + 2 * guard_bytes;
  void* const mapping = mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) {
    throw std::bad_alloc();
  }
  std::byte* const pages = static_cast<std::byte*>(mapping) + guard_bytes;
  if (mprotect(pages, usable, PROT_READ | PROT_WRITE) != 0) {
    munmap(mapping, mapped);
    throw std::bad_alloc();
  }
  std::memset(pages, static_cast<int>(garbage), usable);
  const auto release = [=](std::byte* start) {
    if (!is_untouched(pages, start) || !is_untouched(start + bytes, pages + usable)) {
      std::fprintf(stderr, "something wrote outside a block of %zu bytes\n", bytes);
      std::abort();
    }
    munmap(mapping, mapped);
  };
  return {edge == Edge::start ? pages + gap : pages + usable - gap - bytes, release};
}

runtime::Allocator guarding_allocator(Edge edge) {
  if (edge == Edge::start) {
    return [](std::size_t bytes) { return allocate_guarded(bytes, Edge::start); };
  }
  return [](std::size_t bytes) {
    return allocate_guarded(bytes, Edge::end, padding_for(bytes, runtime::allocation_alignment));
  };
}

}  // namespace frit::fuzz
