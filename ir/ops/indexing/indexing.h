#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/types/tensor_type.h"

namespace frit::ir {

/// What an op does with an index below zero.
enum class Negatives : std::uint8_t { rejected, wrapped };

/// The text for an index out of range, with "{value}" and "{limit}" left to fill in.
std::string out_of_range_message(std::string_view op);

/// How `index` arranges its result.
struct IndexPlan {
  /// The axis of the input that each index tensor applies to.
  Axes indexed;
  /// The broadcast of the index tensors' sizes.
  Shape index_sizes;
  /// Where those sizes begin in the result: in place if the indexed axes are adjacent, else first.
  std::int64_t first = 0;
  Shape sizes;
};

IndexPlan plan_index(const Shape& input, const std::vector<Shape>& indices,
                     const std::optional<Axes>& dims);

/// Whether an index tensor chooses elements by truth, and not by position.
inline bool is_mask(DType dtype) {
  return dtype == DType::boolean || dtype == DType::u8;
}

/// A shape of rank 0 becomes that of a vector.
Shape at_least_1d(const Shape& sizes);

// Checks that the ops that read at indices share with those that write there.
void require_index_dtype(const TensorType& index);
void require_index_vector(const TensorType& index);
void require_gather_index(const TensorType& input, std::int64_t dim, const TensorType& index);
/// The sizes of Python's `input[indices]`, where no index is a mask.
Shape indexed_sizes(const TensorType& input, const std::vector<TensorType>& indices,
                    const std::optional<Axes>& dims);

}  // namespace frit::ir
