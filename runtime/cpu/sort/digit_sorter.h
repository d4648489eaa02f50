#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <numeric>
#include <span>

#include "runtime/core/batches.h"

namespace frit::runtime {

/// The keys of one row, as unsigned words that count up from the least that their type holds.
template <class Key>
struct KeyRow {
  using Word = std::make_unsigned_t<Key>;
  static constexpr auto lowest = static_cast<Word>(std::numeric_limits<Key>::min());

  const std::byte* start;
  std::int64_t step;

  Word operator[](std::int64_t position) const {
    return read_element<Word>(start + (position * step)) - lowest;
  }
};

/// A radix sort of entries of 64 bits, each a position below the leading bits of its key. Entries
/// that tie on those are sorted again by the bits that follow. `Count` holds the row's length.
template <class Key, class Count>
class DigitSorter {
 public:
  DigitSorter(KeyRow<Key> row, std::int64_t length)
      : row_(row), position_bits_(static_cast<int>(std::bit_width<std::uint64_t>(length - 1))) {}

  /// Takes positions in ascending order, and leaves them in the order of their keys. `spare` is
  /// as long.
  void sort(std::span<std::uint64_t> entries, std::uint64_t* spare) const {
    const KeyRow<Key> row = row_;
    const std::uint64_t first = row[entries.front()];
    std::uint64_t differing = 0;
    for (const std::uint64_t position : entries) {
      differing |= row[position] ^ first;
    }
    if (differing == 0) {
      return;
    }
    const Digits digits = digits_for(differing, entries.size());
    const std::uint64_t* const sorted = sort_by_digits(entries, spare, digits);

    const std::uint64_t position_mask = (std::uint64_t{1} << position_bits_) - 1;
    if (digits.lowest <= std::countr_zero(differing)) {
      std::transform(sorted, sorted + entries.size(), entries.begin(),
                     [=](std::uint64_t entry) { return entry & position_mask; });
      return;
    }
    for (std::size_t start = 0, end = 0; start < entries.size(); start = end) {
      const std::uint64_t leader = sorted[start];
      do {
        entries[end] = sorted[end] & position_mask;
        ++end;
      } while (end < entries.size() && (sorted[end] ^ leader) <= position_mask);
      if (end - start > 1) {
        sort_ties(entries.subspan(start, end - start), spare + start);
      }
    }
  }

 private:
  static constexpr int widest_digit = 11;
  /// A shorter run takes bytes for digits, as it would spend its time on a larger table.
  static constexpr std::size_t fewest_for_wide_digits = 8192;
  /// Keys that are spread evenly seldom tie on this many more bits than count them.
  static constexpr int telling_bits = 3;
  /// Sorting ties apart pays if it saves the passes over more bits than this.
  static constexpr int fewest_skipped_bits = 24;
  static constexpr std::int64_t most_inserted_ties = 32;

  /// The bits of the keys that one round sorts by.
  struct Digits {
    int lowest;
    int count;
    int width;
  };

  [[nodiscard]] Digits digits_for(std::uint64_t differing, std::size_t size) const {
    const auto end = static_cast<int>(std::bit_width(differing));
    const int widest = size < fewest_for_wide_digits ? 8 : widest_digit;
    const int telling =
        (static_cast<int>(std::bit_width(size)) + telling_bits + widest - 1) / widest * widest;
    const int all = end - std::countr_zero(differing);
    const int bits =
        std::min(all - telling > fewest_skipped_bits ? telling : all, 64 - position_bits_);
    const int count = (bits + widest - 1) / widest;
    return {end - bits, count, (bits + count - 1) / count};
  }

  /// Adds the keys to the entries, and makes a stable pass for each digit, from the lowest. Each
  /// pass counts the digits of the next. The result is in `entries` or in `spare`.
  [[gnu::noinline]] const std::uint64_t* sort_by_digits(std::span<std::uint64_t> entries,
                                                        std::uint64_t* spare, Digits digits) const {
    const KeyRow<Key> row = row_;
    const std::size_t mask = (std::size_t{1} << digits.width) - 1;
    std::array<Count, 1 << widest_digit> places;
    std::array<Count, 1 << widest_digit> counts;
    std::fill_n(counts.begin(), mask + 1, 0);
    int shift = position_bits_;
    for (std::uint64_t& entry : entries) {
      entry |= std::uint64_t{row[entry]} >> digits.lowest << shift;
      ++counts[(entry >> shift) & mask];
    }
    std::uint64_t* from = entries.data();
    for (int left = digits.count; left-- > 0; shift += digits.width) {
      std::exclusive_scan(counts.begin(), counts.begin() + mask + 1, places.begin(), Count{0});
      std::fill_n(counts.begin(), mask + 1, 0);
      for (const std::uint64_t entry : std::span(from, entries.size())) {
        const std::uint64_t key = entry >> shift;
        spare[places[key & mask]++] = entry;
        if (left > 0) {
          ++counts[(key >> digits.width) & mask];
        }
      }
      std::swap(from, spare);
    }
    return from;
  }

  void sort_ties(std::span<std::uint64_t> positions, std::uint64_t* spare) const {
    if (std::ssize(positions) > most_inserted_ties) {
      sort(positions, spare);
      return;
    }
    for (std::size_t sorted = 1; sorted < positions.size(); ++sorted) {
      const std::uint64_t position = positions[sorted];
      std::size_t place = sorted;
      for (; place > 0 && row_[position] < row_[positions[place - 1]]; --place) {
        positions[place] = positions[place - 1];
      }
      positions[place] = position;
    }
  }

  KeyRow<Key> row_;
  int position_bits_;
};

}  // namespace frit::runtime
