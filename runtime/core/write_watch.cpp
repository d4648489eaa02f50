#include "runtime/core/write_watch.h"

#include <algorithm>
#include <mutex>
#include <shared_mutex>

#include "runtime/core/fork.h"

namespace frit::runtime {
namespace {

using Bytes = std::span<const std::byte>;

Bytes bytes_of(const Array& array) {
  const ByteRange range = byte_range(array);
  return {array.data + range.begin, array.data + range.end};
}

/// All the watches of the process.
struct Watches {
  std::atomic<bool> has_any = false;
  ForkSafeMutex mutex;
  std::vector<WriteWatch*> all;
};

Watches& watches() {
  // Never destroyed, because compiled functions in users' statics may outlive ours.
  static auto* const service = new Watches;
  return *service;
}

}  // namespace

WriteWatch::WriteWatch(std::span<const Array* const> arrays) {
  for (const Array* array : arrays) {
    memory_.push_back(bytes_of(*array));
  }
  const ForkDelay delay;
  const std::lock_guard lock(watches().mutex);
  watches().all.push_back(this);
  watches().has_any = true;
}

WriteWatch::~WriteWatch() {
  const ForkDelay delay;
  const std::lock_guard lock(watches().mutex);
  std::erase(watches().all, this);
  watches().has_any = !watches().all.empty();
}

void note_write(const Array& array) {
  if (!watches().has_any) {
    return;
  }
  const Bytes written = bytes_of(array);
  const auto overlaps = [written](Bytes watched) {
    return written.begin() < watched.end() && watched.begin() < written.end();
  };
  const std::shared_lock lock(watches().mutex);
  for (WriteWatch* watch : watches().all) {
    if (std::ranges::any_of(watch->memory_, overlaps)) {
      watch->has_seen_write_ = true;
    }
  }
}

}  // namespace frit::runtime
