#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "ir/program/library_call.h"
#include "runtime/core/frame.h"
#include "runtime/gpu/context.h"
#include "runtime/gpu/matmul.h"

namespace frit::runtime::gpu {

/// The one block of scratch that the steps of a call share, since they run one after another.
class Scratch {
 public:
  explicit Scratch(const Queue& queue) : queue_(queue) {}

  /// Moves it, if it is smaller.
  void reserve(std::size_t bytes) {
    if (bytes > bytes_) {
      memory_ = queue_.allocate_bytes(bytes);
      bytes_ = bytes;
    }
  }
  [[nodiscard]] std::span<std::byte> bytes() const { return {memory_.get(), bytes_}; }

 private:
  const Queue& queue_;
  std::size_t bytes_ = 0;
  std::shared_ptr<std::byte> memory_;
};

struct CallContext {
  const Queue& queue;
  /// The queue's, or one that is recording a CUDA graph.
  Stream stream;
  const Frame& frame;
  /// It has at least `library_workspace_bytes`.
  Scratch& scratch;
  Fallback fallback;
};

/// Queues a matmul or a call of a vendor's library. Returns whether a CUDA graph could do the same:
/// not if the call used memory beyond its frame and the scratch that it was given.
bool run_library_call(const ir::LibraryCall& call, const CallContext& context);

}  // namespace frit::runtime::gpu
