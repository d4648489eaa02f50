#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "runtime/core/array.h"
#include "runtime/gpu/driver.h"

namespace frit::runtime::gpu {

/// Keeps a GPU's freed blocks for reuse, since the driver's own calls are slow and synchronise.
///
/// A block is freed when the host drops it, while work that uses it may still be queued. So it is
/// reused only on the stream for which it was made, where later work runs later, and only after
/// that stream has been made to wait for the block's uses on any other.
class Allocator {
 public:
  /// `wait_for_device` returns once every stream is idle.
  Allocator(Driver& driver, std::function<void()> wait_for_device)
      : driver_(driver), wait_for_device_(std::move(wait_for_device)) {}

  /// Null if there is not enough. Dropping the result, on any thread, never calls the driver.
  std::shared_ptr<std::byte> allocate(std::size_t bytes, Stream stream);

  /// Call this after queuing work that uses the arrays. Memory from other allocators is ignored.
  void note_use(std::span<const Array* const> arrays, Stream stream);
  /// Another library may use the array on streams that frit cannot see. Its block is not reused.
  static void note_export(const Array& array);

  /// Waits for the device, and gives every freed block back to the driver.
  void release_cached();

  [[nodiscard]] std::size_t live_bytes() const;
  [[nodiscard]] std::size_t cached_bytes() const;

 private:
  struct Use {
    Stream stream;
    /// Shared by the blocks of one call. Whoever lets go of it last destroys the event.
    std::shared_ptr<Event> event;
  };
  struct Block {
    std::byte* data = nullptr;
    std::size_t bytes = 0;
    Stream home = nullptr;
    /// The last use on each other stream.
    std::vector<Use> uses = {};
    bool is_exported = false;
  };
  struct Returner {
    Allocator* allocator;
    Block block;
    void operator()(std::byte* data);
  };

  /// Its `data` is null if no cached block fits.
  Block take_cached(std::size_t bytes, Stream stream);
  [[nodiscard]] bool caches_too_much() const;
  void forget(Use& use);

  Driver& driver_;
  std::function<void()> wait_for_device_;
  /// Guards what follows, and the blocks that are in use.
  mutable std::mutex mutex_;
  std::multimap<std::pair<Stream, std::size_t>, Block> reusable_;
  std::vector<Block> exported_;
  std::size_t live_bytes_ = 0;
  std::size_t peak_bytes_ = 0;
  std::size_t cached_bytes_ = 0;
};

}  // namespace frit::runtime::gpu
