#include "runtime/core/page_heap.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <csignal>
#include <new>
#include <thread>

#include "runtime/core/allocator.h"
#include "runtime/core/fork.h"

namespace frit::runtime {
namespace {

constexpr auto huge_page = static_cast<std::int64_t>(PageHeap::huge_page_bytes);
/// Unmapping shorter ranges could use up the mappings that the kernel allows a process.
constexpr std::int64_t shortest_unmapped = std::int64_t{256} << 10;
/// Less free memory than this is not worth a thread.
constexpr std::int64_t least_swept = std::int64_t{16} << 20;
constexpr std::chrono::seconds sweep_period{2};

std::int64_t round_up(std::int64_t value, std::int64_t power_of_two) {
  return (value + power_of_two - 1) & -power_of_two;
}

std::byte* at(std::int64_t address) {
  return std::bit_cast<std::byte*>(address);
}

/// Maps pages that start on a huge page, and gives their address, or 0.
std::int64_t map_pages(std::int64_t bytes) {
  void* const pages =
      mmap(nullptr, bytes + huge_page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) {
    return 0;
  }
  const auto first = std::bit_cast<std::int64_t>(pages);
  const std::int64_t start = round_up(first + 1, huge_page);
  munmap(pages, start - first);
  munmap(at(start + bytes), first + huge_page - start);
  madvise(at(start), bytes, MADV_HUGEPAGE);
  return start;
}

}  // namespace

PageHeap& PageHeap::instance() {
  static auto* const heap = new PageHeap;
  return *heap;
}

std::byte* PageHeap::take(std::size_t bytes) {
  const auto length = static_cast<std::int64_t>(bytes);
  const ForkDelay delay;
  const std::lock_guard lock(mutex_);
  std::optional<std::int64_t> start = free_.take(length);
  if (!start && grow(length)) {
    start = free_.take(length);
  }
  if (!start) {
    return nullptr;
  }
  used_ += length;
  peak_ = std::max(peak_, used_);
  return at(*start);
}

void PageHeap::give(std::byte* block, std::size_t bytes) noexcept {
  const auto start = std::bit_cast<std::int64_t>(block);
  const auto length = static_cast<std::int64_t>(bytes);
  const ForkDelay delay;
  const std::lock_guard lock(mutex_);
  add_free({start, start + length});
  used_ -= length;
  shrink_to(used_ + static_cast<std::int64_t>(max_cached_bytes));
  if (mapped_ - used_ >= least_swept && sweeping_process_ != getpid()) {
    start_sweeper();
  }
}

void PageHeap::release() {
  const ForkDelay delay;
  const std::lock_guard lock(mutex_);
  shrink_to(0);
  peak_ = used_;
}

std::size_t PageHeap::free_bytes() {
  const ForkDelay delay;
  const std::lock_guard lock(mutex_);
  return mapped_ - used_;
}

bool PageHeap::grow(std::int64_t bytes) {
  // Eight sizes to each doubling, so that a tensor that grows a little still fits.
  const auto step = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(bytes) / 8);
  const std::int64_t length = bytes <= huge_page ? huge_page : round_up(bytes, step);
  const std::int64_t peak = std::max(peak_, used_ + bytes);
  shrink_to(std::max(peak + (peak / 8), least_swept) - length);
  std::int64_t start = map_pages(length);
  if (start == 0) {
    shrink_to(0);
    start = map_pages(length);
  }
  if (start != 0) {
    mapped_ += length;
    add_free({start, start + length});
  }
  return start != 0;
}

void PageHeap::shrink_to(std::int64_t mapped) noexcept {
  while (mapped_ > mapped) {
    // The shortest ranges are the least useful.
    const auto range = free_.take_range(shortest_unmapped);
    if (!range) {
      return;
    }
    const std::int64_t page = getpagesize();
    const std::int64_t end = range->end & -page;
    const std::int64_t excess = round_up(mapped_ - mapped, huge_page);
    const std::int64_t start = std::max(round_up(range->start, page), end - excess);
    munmap(at(start), end - start);
    mapped_ -= end - start;
    add_free({range->start, start});
    add_free({end, range->end});
  }
}

void PageHeap::add_free(ir::FreeRanges::Range range) noexcept {
  try {
    free_.add(range);
  } catch (const std::bad_alloc&) {
    // Destructors come here, and cannot raise. The range is given up.
    mapped_ -= range.end - range.start;
  }
}

void PageHeap::start_sweeper() noexcept {
  const auto run = [](void* /*unused*/) -> void* {
    do {
      std::this_thread::sleep_for(sweep_period);
    } while (instance().sweep());
    return nullptr;
  };
  // The thread inherits this mask, so that no handler of the program's ever runs on it.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  if (pthread_t thread = {}; pthread_create(&thread, nullptr, run, nullptr) == 0) {
    pthread_detach(thread);
    sweeping_process_ = getpid();
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

bool PageHeap::sweep() {
  const ForkDelay delay;
  const std::lock_guard lock(mutex_);
  const bool was_idle = peak_ == used_;
  // A busy heap keeps as much again as its calls take, since blocks never pack perfectly.
  shrink_to(peak_ + (peak_ - used_));
  peak_ = used_;
  if (was_idle) {
    sweeping_process_ = 0;
  }
  return !was_idle;
}

}  // namespace frit::runtime
