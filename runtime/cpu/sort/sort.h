#pragma once

#include <frit/dtype.h>

#include <cstddef>
#include <cstdint>
#include <span>

namespace frit::runtime {

/// One prim.sort, with its sizes known.
struct SortCall {
  /// Of the keys: i32 or i64.
  DType dtype = DType::i32;
  std::span<const std::int64_t> batch;
  std::int64_t length = 0;
  std::int64_t count = 0;
  const std::byte* keys = nullptr;
  /// In elements: one for each batch axis, then the one along a row.
  std::span<const std::int64_t> strides;
  /// Room for `count` positions a row, without gaps.
  std::byte* result = nullptr;
};

/// Writes the positions of each row's least keys, in ascending order and with ties by position.
void sort_rows(const SortCall& call, int threads);

}  // namespace frit::runtime
