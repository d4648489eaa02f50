#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>

namespace frit::ir {

/// The free list of a best-fit allocator. Ranges that touch are merged.
class FreeRanges {
 public:
  struct Range {
    std::int64_t start = 0;
    std::int64_t end = 0;
  };

  void add(Range range);
  /// Removes the shortest range that has at least this length, if there is one.
  std::optional<Range> take_range(std::int64_t length);
  /// Removes only the first `length` of that range, and gives its start. It allocates nothing.
  std::optional<std::int64_t> take(std::int64_t length);

 private:
  using Ends = std::map<std::int64_t, std::int64_t>;

  void remove(Ends::iterator range);

  Ends by_start_;
  std::set<std::pair<std::int64_t, std::int64_t>> by_length_;
};

}  // namespace frit::ir
