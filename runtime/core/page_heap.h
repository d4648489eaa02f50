#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <mutex>

#include "ir/base/free_ranges.h"

namespace frit::runtime {

/// The process's large blocks, cut from pages that it maps. Freed pages are kept, which saves the
/// page faults of fresh ones, and serve blocks of any size. Two rules keep the heap near the most
/// that has lately been in use:
///
/// - Before it grows, it unmaps free ranges that were too short to serve.
/// - While it has much that is free, a thread wakes now and then, and unmaps what went unused.
class PageHeap {
 public:
  static constexpr std::size_t huge_page_bytes = std::size_t{2} << 20;

  /// Never destroyed, because tensors in static storage may outlive it.
  static PageHeap& instance();

  /// `bytes` is a multiple of the alignment that the block needs. Null if there is no memory.
  std::byte* take(std::size_t bytes);
  void give(std::byte* block, std::size_t bytes) noexcept;

  /// Unmaps all that is free, but for short ranges between blocks that are in use.
  void release();
  std::size_t free_bytes();

 private:
  PageHeap() = default;

  // These need `mutex_`.
  bool grow(std::int64_t bytes);
  void shrink_to(std::int64_t mapped) noexcept;
  void add_free(ir::FreeRanges::Range range) noexcept;
  void start_sweeper() noexcept;

  /// Unmaps what has not been needed since the last sweep. Says whether more sweeps should follow.
  bool sweep();

  std::mutex mutex_;
  ir::FreeRanges free_;
  std::int64_t mapped_ = 0;
  std::int64_t used_ = 0;
  /// The most that has been in use since the last sweep.
  std::int64_t peak_ = 0;
  /// The process in which the sweeper runs, or 0. A forked child needs one of its own.
  pid_t sweeping_process_ = 0;
};

}  // namespace frit::runtime
