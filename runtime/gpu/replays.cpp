#include "runtime/gpu/replays.h"

#include <algorithm>

namespace frit::runtime::gpu {
namespace {

constexpr std::size_t most_entries = 16;
constexpr int calls_before_capture = 3;
// Recording a graph costs as much as many calls. After this many, another is recorded only if the
// earlier ones have been replayed often enough.
constexpr std::int64_t free_captures = 8;
constexpr std::int64_t replays_for_a_capture = 32;

}  // namespace

void Replays::retire() {
  for (const Entry& entry : entries_) {
    if (entry.graph != nullptr) {
      context_.retire(
          [&driver = context_.driver(), graph = entry.graph] { driver.destroy_graph(graph); });
    }
  }
}

Replays::Entry* Replays::find(const Key& key) {
  const auto found = std::ranges::find(entries_, key, &Entry::key);
  if (found == entries_.end()) {
    return nullptr;
  }
  std::rotate(entries_.begin(), found, found + 1);
  return &entries_.front();
}

bool Replays::launch(const Key& key, Stream stream) {
  const std::lock_guard lock(mutex_);
  const Entry* const entry = find(key);
  if (entry == nullptr || entry->graph == nullptr) {
    return false;
  }
  context_.driver().launch_graph(entry->graph, stream);
  ++replays_;
  return true;
}

void Replays::note(Key key, const std::function<void(Stream)>& issue) {
  const std::lock_guard lock(mutex_);
  Entry* const entry = find(key);
  if (entry == nullptr) {
    entries_.insert(entries_.begin(), {std::move(key), 1});
    if (entries_.size() > most_entries) {
      const Graph dropped = entries_.back().graph;
      entries_.pop_back();
      if (dropped != nullptr) {
        context_.driver().destroy_graph(dropped);
      }
    }
    return;
  }
  entry->calls = std::min(entry->calls + 1, calls_before_capture);
  const bool is_paid_for = captures_ < free_captures + (replays_ / replays_for_a_capture);
  if (entry->calls == calls_before_capture && entry->graph == nullptr && is_paid_for &&
      !has_failed_) {
    ++captures_;
    try {
      entry->graph = context_.capture(issue);
    } catch (const Error&) {
      // The call has been queued already, and later ones can do without a graph too.
      has_failed_ = true;
    }
  }
}

}  // namespace frit::runtime::gpu
