#pragma once

#include <algorithm>

#include "runtime/cpu/attention/panels.h"

namespace frit::runtime::attention {

/// A panel's part of a mask that has one bool for each block of queries and keys.
class BlockMask {
 public:
  BlockMask() = default;
  BlockMask(const AttentionCall& call, const Matrices& blocks, const Panel& panel, int lanes)
      : block_keys_(call.block_keys), step_(blocks.column_step), lanes_(lanes) {
    for (int lane = 0; lane < lanes; ++lane) {
      rows_[lane] = blocks.row(panel.tokens[lane] / call.block_queries) +
                    (panel.heads[lane] * blocks.head_step);
      if (std::ranges::count(distinct_rows_, rows_[lane]) == 0) {
        distinct_rows_.push_back(rows_[lane]);
      }
    }
  }

  /// The first run of keys in the range that any of the panel's rows sees. If there is none, the
  /// run is empty and lies at the end.
  [[nodiscard]] KeyRange first_visible(KeyRange keys) const {
    const auto first_where = [&](std::int64_t key, bool is_seen) {
      while (key < keys.end && any_row_has(key, true) != is_seen) {
        key = end_of_block(key);
      }
      return std::min(key, keys.end);
    };
    const std::int64_t begin = first_where(keys.begin, true);
    return {begin, first_where(begin, false)};
  }

  [[nodiscard]] bool hides_any(KeyRange keys) const {
    std::int64_t key = keys.begin;
    while (key < keys.end && !any_row_has(key, false)) {
      key = end_of_block(key);
    }
    return key < keys.end;
  }

  /// Gives each key a line of the gate that a ScoreBlock takes.
  template <class Real>
  void write_gate(KeyRange keys, const Scratch<Real>& lines) const {
    for (std::int64_t key = keys.begin; key < keys.end; ++key) {
      Real* line = lines.line(key - keys.begin);
      if (key > keys.begin && key % block_keys_ != 0) {
        std::copy_n(lines.line(key - keys.begin - 1), lanes_, line);
        continue;
      }
      for (int lane = 0; lane < lanes_; ++lane) {
        line[lane] = is_set(rows_[lane], key) ? 0 : excluded<Real>;
      }
    }
  }

 private:
  [[nodiscard]] std::int64_t end_of_block(std::int64_t key) const {
    return (key / block_keys_ + 1) * block_keys_;
  }
  [[nodiscard]] bool is_set(const std::byte* row, std::int64_t key) const {
    return row[key / block_keys_ * step_] != std::byte{0};
  }
  [[nodiscard]] bool any_row_has(std::int64_t key, bool value) const {
    return std::ranges::any_of(distinct_rows_,
                               [&](const std::byte* row) { return is_set(row, key) == value; });
  }

  std::int64_t block_keys_ = 1;
  std::int64_t step_ = 0;
  int lanes_ = 0;
  std::array<const std::byte*, most_lanes> rows_{};
  detail::SmallVector<const std::byte*, 8> distinct_rows_;
};

}  // namespace frit::runtime::attention
