#include "runtime/core/workspace.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "runtime/core/allocator.h"

namespace frit::runtime {
namespace {

/// The blocks that one thread keeps for its calls' arenas and scratch.
class Workspace {
 public:
  /// Past this, the work on a block dwarfs the cost of getting it.
  static constexpr std::size_t largest_kept_bytes = std::size_t{256} << 10;

  /// Null once the thread has begun to end, for destructors may still make calls.
  static Workspace* of_this_thread() {
    thread_local bool has_ended = false;
    if (has_ended) {
      return nullptr;
    }
    thread_local Workspace workspace(has_ended);
    return &workspace;
  }

  ~Workspace() { has_ended_ = true; }
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  std::shared_ptr<std::byte> lend(std::size_t bytes) {
    // If all are in use, the last is left to its user and replaced.
    Kept& kept = *std::find_if(kept_.begin(), kept_.end() - 1,
                               [](const Kept& each) { return each.memory.use_count() <= 1; });
    if (kept.memory.use_count() != 1 || kept.bytes < bytes) {
      kept = {allocate(bytes), bytes};
    }
    // The last user may have let go of it on another thread.
    std::atomic_thread_fence(std::memory_order_acquire);
    return kept.memory;
  }

 private:
  struct Kept {
    std::shared_ptr<std::byte> memory;
    std::size_t bytes = 0;
  };

  explicit Workspace(bool& has_ended) : has_ended_(has_ended) {}

  std::array<Kept, 3> kept_;
  bool& has_ended_;
};

}  // namespace

std::shared_ptr<std::byte> allocate_temporary(std::size_t bytes) {
  const bool is_kept = bytes <= Workspace::largest_kept_bytes && !is_allocator_replaced();
  Workspace* const workspace = is_kept ? Workspace::of_this_thread() : nullptr;
  return workspace != nullptr ? workspace->lend(bytes) : allocate(bytes);
}

}  // namespace frit::runtime
