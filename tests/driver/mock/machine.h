#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/gpu/driver.h"

namespace frit::testing {

/// What stands behind the mock of a vendor's libraries. Queued work runs as late as it may: only
/// when the host waits for its stream, or for one that waits for it. So whatever is missing from
/// the order between streams and the host gives wrong values.
class MockMachine {
 public:
  using Work = std::function<void()>;
  /// Thrown to make an entry point return a code.
  struct Status {
    int code;
  };
  struct Stream {
    std::deque<Work> queued;
    std::size_t done = 0;
    bool is_capturing = false;
    std::vector<Work> captured;
  };
  struct Event {
    Stream* stream = nullptr;
    std::size_t position = 0;
  };

  static MockMachine& of(Device::Kind kind);

  /// Counts the call, and gives the code that was planted for it or that `body` throws, or else 0.
  int enter(const std::string& name, const std::function<void()>& body);
  /// Of the entry points whose names hold `part`.
  [[nodiscard]] int calls(const std::string& part) const;
  /// The next call of the entry point whose name holds `part` fails.
  void plant_failure(std::string part, int code) { planted_ = {std::move(part), code}; }

  Stream& stream(void* handle) {
    return handle != nullptr ? *static_cast<Stream*>(handle) : streams_.front();
  }
  Stream* create_stream() { return &streams_.emplace_back(); }
  void enqueue(void* handle, Work work);
  static void run_until(const Event& event);
  [[nodiscard]] static Event end_of(Stream& stream) {
    return {&stream, stream.done + stream.queued.size()};
  }
  void run_all();
  [[nodiscard]] bool is_idle() const;

  /// Holds the memory and runs the kernels.
  std::unique_ptr<runtime::gpu::Driver> device;
  std::size_t free_bytes = SIZE_MAX;
  std::map<void*, std::size_t> allocations;
  /// Events, graphs and modules that have not been destroyed.
  int live_handles = 0;
  /// What hipGetLastError would give.
  int last_failure = 0;

 private:
  std::mutex mutex_;
  /// The first is the default one.
  std::list<Stream> streams_{1};
  std::map<std::string, int> calls_;
  std::pair<std::string, int> planted_;
};

}  // namespace frit::testing
