#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "ir/base/hash.h"

namespace frit::frontend::live {

/// From the address of a tensor's state to its position among a tape's inputs. It is a flat hash
/// table, because std::unordered_map would allocate for each tensor of each call.
class InputIndex {
 public:
  void clear() {
    entries_.assign(least_capacity, {});
    count_ = 0;
  }

  [[nodiscard]] std::optional<std::size_t> find(const void* state) {
    const Entry& entry = place_of(state);
    return entry.state != nullptr ? std::optional(entry.position) : std::nullopt;
  }

  /// The position that `state` was first given, or else nothing, and then it is given `position`.
  std::optional<std::size_t> find_or_add(const void* state, std::size_t position) {
    Entry& entry = place_of(state);
    if (entry.state != nullptr) {
      return entry.position;
    }
    entry = {state, position};
    if (++count_ * 2 > entries_.size()) {
      grow();
    }
    return std::nullopt;
  }

 private:
  static constexpr std::size_t least_capacity = 16;

  struct Entry {
    const void* state = nullptr;
    std::size_t position = 0;
  };

  Entry& place_of(const void* state) {
    for (std::size_t place = ir::hash_of(state);; ++place) {
      Entry& entry = entries_[place & (entries_.size() - 1)];
      if (entry.state == nullptr || entry.state == state) {
        return entry;
      }
    }
  }

  void grow() {
    std::swap(entries_, spare_);
    entries_.assign(4 * spare_.size(), {});
    for (const Entry& entry : spare_) {
      if (entry.state != nullptr) {
        place_of(entry.state) = entry;
      }
    }
  }

  std::vector<Entry> entries_;
  /// The table before it last grew, whose memory the next growth uses.
  std::vector<Entry> spare_;
  std::size_t count_ = 0;
};

}  // namespace frit::frontend::live
