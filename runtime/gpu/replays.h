#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <vector>

#include "runtime/gpu/context.h"

namespace frit::runtime::gpu {

/// The CUDA graphs of one launch list, each of which queues a whole call at the cost of one launch.
///
/// A graph holds addresses. Copying a call's tensors to fixed ones would cost bandwidth, and
/// patching the graph is not possible for BLAS's nodes. So a graph serves only calls whose sizes
/// and addresses are all the same as when it was recorded, and is then exactly what they would have
/// queued. Caching allocators bring a loop back to a few sets of addresses.
class Replays {
 public:
  /// Every size and address of a call.
  using Key = std::vector<std::int64_t>;

  explicit Replays(Context& context) : context_(context) {}

  /// False if there is no graph for the call.
  bool launch(const Key& key, Stream stream);
  /// Counts a call that was queued step by step, and records a graph if it keeps coming.
  void note(Key key, const std::function<void(Stream)>& issue);
  /// Has every graph destroyed once the device is idle. Nothing may be called afterwards.
  void retire();

 private:
  struct Entry {
    Key key;
    int calls = 0;
    Graph graph = nullptr;
  };

  /// The entry for the key, or null. It becomes the most recently used, and so the last to be
  /// dropped.
  Entry* find(const Key& key);

  Context& context_;
  std::mutex mutex_;
  std::vector<Entry> entries_;
  std::int64_t captures_ = 0;
  std::int64_t replays_ = 0;
  bool has_failed_ = false;
};

}  // namespace frit::runtime::gpu
