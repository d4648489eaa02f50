#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/types/tensor_type.h"

// How the arguments of views and splits are read. Their rules and decompositions both use these.
namespace frit::ir {

template <class Operand>
struct Call;

/// Indices along one axis, all in range.
struct Range {
  SymInt start;
  SymInt length;
};

/// The axis, wrapped. Unlike `wrap_axis`, refuses rank 0.
std::int64_t existing_axis(const TensorType& input, std::int64_t axis);

/// The view of `range.length` elements, `step` apart.
TensorType sliced(TensorType input, std::int64_t axis, const Range& range, const SymInt& step = 1);
TensorType without_axis(TensorType input, std::int64_t axis);

/// What `start:end:step` takes from `size` elements in Python. Records no guard.
Range slice_range(const SymInt& size, const std::optional<SymInt>& start,
                  const std::optional<SymInt>& end, const SymInt& step = 1);

/// An index counted from the front, given one that may count from the end.
SymInt from_front(const SymInt& index, const SymInt& size);

/// The permutations that `transpose` and `movedim` stand for.
Axes transpose_order(std::int64_t rank, std::int64_t first, std::int64_t second);
Axes movedim_order(std::int64_t rank, const Axes& sources, const Axes& destinations);

/// The pieces into which an op of the split family cuts its input.
struct Split {
  std::int64_t axis = 0;
  std::vector<Range> pieces;
  bool drops_axis = false;
};

inline constexpr std::int64_t max_pieces = std::int64_t{1} << 20;

/// None for an op of another family. Guards the number of pieces, and not their lengths.
std::optional<Split> split_of(const Call<TensorType>& call);

}  // namespace frit::ir
