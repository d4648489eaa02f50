#include "ir/base/free_ranges.h"

#include <iterator>

namespace frit::ir {

void FreeRanges::add(Range range) {
  if (range.start == range.end) {
    return;
  }
  if (const auto next = by_start_.find(range.end); next != by_start_.end()) {
    range.end = next->second;
    remove(next);
  }
  const auto after = by_start_.lower_bound(range.start);
  if (after != by_start_.begin() && std::prev(after)->second == range.start) {
    range.start = std::prev(after)->first;
    remove(std::prev(after));
  }
  // In this order, a range is merely out of reach if the second insertion runs out of memory.
  by_start_.emplace(range.start, range.end);
  by_length_.emplace(range.end - range.start, range.start);
}

std::optional<FreeRanges::Range> FreeRanges::take_range(std::int64_t length) {
  const auto best = by_length_.lower_bound({length, 0});
  if (best == by_length_.end()) {
    return std::nullopt;
  }
  const Range range{best->second, best->second + best->first};
  remove(by_start_.find(range.start));
  return range;
}

std::optional<std::int64_t> FreeRanges::take(std::int64_t length) {
  const auto best = by_length_.lower_bound({length, 0});
  if (best == by_length_.end()) {
    return std::nullopt;
  }
  const auto [whole, start] = *best;
  auto by_length = by_length_.extract(best);
  auto by_start = by_start_.extract(start);
  if (whole > length) {
    by_length.value() = {whole - length, start + length};
    by_start.key() = start + length;
    by_length_.insert(std::move(by_length));
    by_start_.insert(std::move(by_start));
  }
  return start;
}

void FreeRanges::remove(Ends::iterator range) {
  by_length_.erase({range->second - range->first, range->first});
  by_start_.erase(range);
}

}  // namespace frit::ir
