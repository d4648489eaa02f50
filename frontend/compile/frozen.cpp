#include "frontend/compile/frozen.h"

#include <algorithm>
#include <atomic>
#include <functional>
#include <mutex>
#include <shared_mutex>

#include "frontend/compile/fingerprint.h"

namespace frit::frontend {

using runtime::Array;

namespace {

struct Memory {
  const std::byte* begin;
  const std::byte* end;

  explicit Memory(const Array& array) {
    const runtime::ByteRange range = byte_range(array);
    begin = array.data + range.begin;
    end = array.data + range.end;
  }
};

/// The process's entries, which every write is checked against.
struct Watched {
  std::atomic<bool> has_entries = false;
  runtime::ForkSafeMutex mutex;
  std::vector<Frozen::Entry*> entries;
};

Watched& watched() {
  // Never destroyed, because compiled functions in users' statics may outlive ours.
  static auto* const service = new Watched;
  return *service;
}

}  // namespace

class Frozen::Entry {
 public:
  Entry(std::span<const Array* const> inputs, std::span<const std::size_t> frozen) {
    for (const std::size_t position : frozen) {
      const Array& array = *inputs[position];
      sources_.push_back({position, array.data, array.owner, array.owner != nullptr, Memory(array),
                          SpotCheck(array), checksum(array)});
    }
    const runtime::ForkDelay delay;
    const std::lock_guard lock(watched().mutex);
    watched().entries.push_back(this);
    watched().has_entries = true;
  }

  ~Entry() {
    const runtime::ForkDelay delay;
    const std::lock_guard lock(watched().mutex);
    std::erase(watched().entries, this);
    watched().has_entries = !watched().entries.empty();
  }

  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;

  [[nodiscard]] bool serves(std::span<const Array* const> inputs) const {
    const auto is_given = [&](const Source& source) {
      const Array& array = *inputs[source.position];
      return array.data == source.data && !source.owner.owner_before(array.owner) &&
             !array.owner.owner_before(source.owner);
    };
    if (is_outdated_ || !std::ranges::all_of(sources_, is_given)) {
      return false;
    }
    if (!std::ranges::all_of(sources_, &SpotCheck::passes, &Source::spot_check)) {
      is_outdated_ = true;
    }
    return !is_outdated_;
  }

  [[nodiscard]] std::vector<std::size_t> stale_inputs(std::span<const Array* const> inputs) const {
    std::vector<std::size_t> positions;
    for (const Source& source : sources_) {
      if (checksum(*inputs[source.position]) != source.checksum) {
        positions.push_back(source.position);
      }
    }
    return positions;
  }

  [[nodiscard]] bool is_useless() const {
    return is_outdated_ || std::ranges::any_of(sources_, [](const Source& source) {
             return source.is_owned && source.owner.expired();
           });
  }

  void note_write(Memory written) {
    const auto overlaps = [&](const Source& source) {
      return written.begin < source.memory.end && source.memory.begin < written.end;
    };
    if (std::ranges::any_of(sources_, overlaps)) {
      is_outdated_ = true;
    }
  }

  runtime::Results values;

 private:
  struct Source {
    std::size_t position;
    const std::byte* data;
    /// Tells the tensor from a later one at the same address.
    std::weak_ptr<void> owner;
    bool is_owned;
    Memory memory;
    SpotCheck spot_check;
    std::uint64_t checksum;
  };

  std::vector<Source> sources_;
  mutable std::atomic<bool> is_outdated_ = false;
};

Frozen::Frozen(runtime::Executable setup, std::vector<std::size_t> inputs)
    : setup_(std::move(setup)), inputs_(std::move(inputs)) {}

std::shared_ptr<const runtime::Results> Frozen::values_for(std::span<const Array* const> inputs,
                                                           std::span<const std::int64_t> symbols,
                                                           int threads) const {
  const auto change_entries = [&](const auto& change) {
    const runtime::ForkDelay delay;
    const std::lock_guard lock(mutex_);
    change();
  };
  if (const auto known = find(inputs)) {
    return {known, &known->values};
  }
  const std::lock_guard setting_up(setup_mutex_);
  if (const auto known = find(inputs)) {
    return {known, &known->values};
  }
  change_entries([&] { std::erase_if(entries_, std::mem_fn(&Entry::is_useless)); });
  const auto entry = std::make_shared<Entry>(inputs, inputs_);
  entry->values = setup_.run(inputs, symbols, threads);
  change_entries([&] { entries_.push_back(entry); });
  return {entry, &entry->values};
}

std::vector<std::size_t> Frozen::stale_inputs(std::span<const Array* const> inputs) const {
  const auto entry = find(inputs);
  return entry != nullptr ? entry->stale_inputs(inputs) : std::vector<std::size_t>();
}

std::shared_ptr<const Frozen::Entry> Frozen::find(std::span<const Array* const> inputs) const {
  const std::shared_lock lock(mutex_);
  const auto serves = [&](const auto& entry) { return entry->serves(inputs); };
  const auto entry = std::ranges::find_if(entries_, serves);
  return entry != entries_.end() ? *entry : nullptr;
}

void note_write(const Array& array) {
  if (!watched().has_entries) {
    return;
  }
  const Memory written(array);
  const std::shared_lock lock(watched().mutex);
  for (Frozen::Entry* entry : watched().entries) {
    entry->note_write(written);
  }
}

}  // namespace frit::frontend
