#include "runtime/cpu/sort/sort.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <limits>
#include <memory>
#include <numeric>
#include <utility>

#include "runtime/core/threads.h"
#include "runtime/core/workspace.h"
#include "runtime/cpu/sort/digit_sorter.h"

namespace frit::runtime {
namespace {

/// Up to here, comparing every pair without a branch beats setting up a radix sort.
constexpr std::int64_t longest_ranked_row = 32;
/// Selection wins when a row has at least this many keys for each one that is wanted.
constexpr std::int64_t keys_per_selected = 16;
/// This few keys are kept in order while a row is read, if it has several for each of them.
constexpr std::int64_t most_inserted = 16;
constexpr std::int64_t keys_per_inserted = 4;
/// Selection passes over this many adjacent keys at once, in vectors.
constexpr std::int64_t keys_per_glance = 32;

bool selects(const SortCall& call) {
  return call.count <=
         call.length / (call.count <= most_inserted ? keys_per_inserted : keys_per_selected);
}

/// Ranks short rows or selects from long ones, in the same memory for each. `Word` is unsigned, and
/// holds any key or position.
template <class Key, class Word>
class RowSorter {
 public:
  explicit RowSorter(const SortCall& call)
      : length_(call.length),
        count_(call.count),
        step_(call.strides.back() * static_cast<std::int64_t>(sizeof(Key))),
        selects_(selects(call)),
        capacity_(selects_ ? (2 * count_) + 16 : 2 * longest_ranked_row),
        entries_(std::make_unique_for_overwrite<Entry[]>(capacity_)) {}

  void sort(const std::byte* row, std::byte* result) {
    const Entry* sorted = nullptr;
    if (selects_) {
      sorted = count_ <= most_inserted ? by_insertion(row) : by_selection(row);
    } else {
      sorted = by_rank(row);
    }
    for (std::int64_t index = 0; index < count_; ++index) {
      const auto position = static_cast<std::int64_t>(sorted[index].position);
      std::memcpy(result + (index * sizeof(position)), &position, sizeof(position));
    }
  }

 private:
  struct Entry {
    Word key;
    Word position;

    bool operator<(const Entry& other) const {
      return key != other.key ? key < other.key : position < other.position;
    }
  };

  /// Keys count up from the least that their type holds.
  [[nodiscard]] Entry entry_at(const std::byte* row, std::int64_t position) const {
    Key key = 0;
    std::memcpy(&key, row + (position * step_), sizeof(Key));
    return {static_cast<Word>(key) - static_cast<Word>(std::numeric_limits<Key>::min()),
            static_cast<Word>(position)};
  }

  /// An entry's place is the number of those that precede it.
  const Entry* by_rank(const std::byte* row) {
    Entry* given = entries_.get();
    Entry* sorted = given + length_;
    for (std::int64_t position = 0; position < length_; ++position) {
      given[position] = entry_at(row, position);
    }
    for (std::int64_t position = 0; position < length_; ++position) {
      const Word key = given[position].key;
      std::int64_t place = 0;
      for (std::int64_t other = 0; other < position; ++other) {
        place += given[other].key <= key ? 1 : 0;
      }
      for (std::int64_t other = position + 1; other < length_; ++other) {
        place += given[other].key < key ? 1 : 0;
      }
      sorted[place] = given[position];
    }
    return sorted;
  }

  /// Adds an entry to `size` sorted ones, after its equals.
  static void insert(Entry* sorted, std::int64_t size, Entry entry) {
    for (; size > 0 && entry.key < sorted[size - 1].key; --size) {
      sorted[size] = sorted[size - 1];
    }
    sorted[size] = entry;
  }

  /// Where the first run of adjacent keys starts that may hold one below the bar.
  [[nodiscard]] std::int64_t skip_losers(const std::byte* row, std::int64_t position,
                                         Word bar) const {
    const auto limit = static_cast<Key>(bar + static_cast<Word>(std::numeric_limits<Key>::min()));
    for (; step_ == sizeof(Key) && position + keys_per_glance <= length_;
         position += keys_per_glance) {
      Key winners = 0;
      for (std::int64_t index = 0; index < keys_per_glance; ++index) {
        Key key = 0;
        std::memcpy(&key, row + ((position + index) * sizeof(Key)), sizeof(Key));
        winners += key < limit ? 1 : 0;
      }
      if (winners > 0) {
        break;
      }
    }
    return position;
  }

  /// Keeps the best so far in order, and inserts each key that beats the last of them.
  const Entry* by_insertion(const std::byte* row) {
    Entry* const kept = entries_.get();
    for (std::int64_t position = 0; position < count_; ++position) {
      insert(kept, position, entry_at(row, position));
    }
    const Word& bar = kept[count_ - 1].key;
    for (std::int64_t position = count_; position < length_;) {
      position = skip_losers(row, position, bar);
      const std::int64_t end = std::min(position + keys_per_glance, length_);
      for (; position < end; ++position) {
        if (const Entry entry = entry_at(row, position); entry.key < bar) {
          insert(kept, count_ - 1, entry);
        }
      }
    }
    return kept;
  }

  /// Collects the keys that beat the worst of the best so far, and thins them when room runs out.
  const Entry* by_selection(const std::byte* row) {
    Entry* const kept = entries_.get();
    std::int64_t size = 0;
    for (; size < count_; ++size) {
      kept[size] = entry_at(row, size);
    }
    Word bar = std::max_element(kept, kept + size)->key;
    for (std::int64_t position = count_; position < length_;) {
      position = skip_losers(row, position, bar);
      const std::int64_t end = std::min(position + keys_per_glance, length_);
      for (; position < end; ++position) {
        const Entry entry = entry_at(row, position);
        if (entry.key >= bar) [[likely]] {
          continue;
        }
        kept[size++] = entry;
        if (size == capacity_) {
          std::nth_element(kept, kept + count_ - 1, kept + size);
          size = count_;
          bar = kept[count_ - 1].key;
        }
      }
    }
    std::partial_sort(kept, kept + count_, kept + size);
    return kept;
  }

  const std::int64_t length_;
  const std::int64_t count_;
  const std::int64_t step_;
  const bool selects_;
  const std::int64_t capacity_;
  std::unique_ptr<Entry[]> entries_;
};

/// In elements.
std::int64_t offset_of_row(const SortCall& call, std::int64_t row) {
  std::int64_t offset = 0;
  for (std::size_t axis = call.batch.size(); axis-- > 0;) {
    offset += (row % call.batch[axis]) * call.strides[axis];
    row /= call.batch[axis];
  }
  return offset;
}

/// A whole row is sorted where its result goes, so it needs only one more array of its length.
template <class Key, class Count>
void sort_range_by_digits(const SortCall& call, std::int64_t begin, std::int64_t end) {
  constexpr auto size = static_cast<std::int64_t>(sizeof(Key));
  const bool is_in_place =
      call.count == call.length &&
      reinterpret_cast<std::uintptr_t>(call.result) % sizeof(std::uint64_t) == 0;
  const auto memory =
      allocate_temporary((is_in_place ? 1 : 2) * call.length * sizeof(std::uint64_t));
  auto* const spare = reinterpret_cast<std::uint64_t*>(memory.get());
  for (std::int64_t index = begin; index < end; ++index) {
    std::byte* const result = call.result + (index * call.count * sizeof(std::int64_t));
    const std::span positions(
        is_in_place ? reinterpret_cast<std::uint64_t*>(result) : spare + call.length, call.length);
    std::iota(positions.begin(), positions.end(), std::uint64_t{0});
    const KeyRow<Key> row{call.keys + (offset_of_row(call, index) * size),
                          call.strides.back() * size};
    DigitSorter<Key, Count>(row, call.length).sort(positions, spare);
    if (!is_in_place) {
      std::memcpy(result, positions.data(), call.count * sizeof(std::int64_t));
    }
  }
}

template <class Key, class Word>
void sort_range(const SortCall& call, std::int64_t begin, std::int64_t end) {
  if (!selects(call) && call.length > longest_ranked_row) {
    call.length <= UINT32_MAX ? sort_range_by_digits<Key, std::uint32_t>(call, begin, end)
                              : sort_range_by_digits<Key, std::uint64_t>(call, begin, end);
    return;
  }
  RowSorter<Key, Word> sorter(call);
  for (std::int64_t row = begin; row < end; ++row) {
    const std::int64_t offset = offset_of_row(call, row) * static_cast<std::int64_t>(sizeof(Key));
    sorter.sort(call.keys + offset, call.result + (row * call.count * sizeof(std::int64_t)));
  }
}

}  // namespace

void sort_rows(const SortCall& call, int threads) {
  const std::int64_t rows =
      std::accumulate(call.batch.begin(), call.batch.end(), std::int64_t{1}, std::multiplies{});
  if (rows == 0 || call.count == 0) {
    return;
  }
  auto* sort = sort_range<std::int64_t, std::uint64_t>;
  if (call.dtype == DType::i32) {
    sort = call.length <= UINT32_MAX ? sort_range<std::int32_t, std::uint32_t>
                                     : sort_range<std::int32_t, std::uint64_t>;
  }
  const std::int64_t cost = (4 * call.length) + (64 * call.count);
  parallel_for(rows, cost, threads,
               [&](std::int64_t begin, std::int64_t end, int) { sort(call, begin, end); });
}

}  // namespace frit::runtime
