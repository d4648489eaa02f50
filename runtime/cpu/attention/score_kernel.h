#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "runtime/core/frame.h"
#include "runtime/core/machine_code.h"

namespace frit::runtime {

/// The kernel of an attention's score function, with its sizes and addresses known. Any number of
/// threads may run it.
class ScoreKernel {
 public:
  ScoreKernel(const ir::FusedKernel& fused, KernelFunction function, const Frame& frame)
      : fused_(fused), function_(function), frame_(frame) {
    sizes_ = frame.values_of(fused.launch.sizes);
    for (const ir::BufferId buffer : fused.launch.buffers) {
      buffers_.push_back(frame.address_of(buffer));
    }
  }

  /// Maps the lines of some consecutive keys in place. The first key's line is at `lines`, and
  /// would be `offset` bytes into a tile that held all the keys.
  void run(std::int64_t first_item, std::int64_t keys, void* lines, std::int64_t offset) {
    Buffers buffers = buffers_;
    // As an integer, because the start of the tile would lie outside the memory.
    buffers[fused_.tile] =
        reinterpret_cast<std::byte*>(reinterpret_cast<std::uintptr_t>(lines) - offset);
    Fault fault;
    function_(buffers.data(), sizes_.data(), first_item, first_item + keys, nullptr, &fault);
    if (fault.check != 0 && !has_failed_.exchange(true)) {
      fault_ = fault;
    }
  }

  /// Raises the error of a check that has failed, such as that of an index. No thread may be
  /// running.
  void raise_failure() const {
    if (has_failed_) {
      throw error_of(frame_.resolved(fused_.launch.failures[fault_.check - 1]), fault_.value);
    }
  }

 private:
  using Buffers = detail::SmallVector<std::byte*, 16>;

  const ir::FusedKernel& fused_;
  KernelFunction function_;
  const Frame& frame_;
  Extents sizes_;
  Buffers buffers_;
  std::atomic<bool> has_failed_ = false;
  Fault fault_;
};

}  // namespace frit::runtime
