#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "ir/ops/call.h"
#include "ir/ops/indexing/indexing.h"

// How the arguments of scatters are read, for their rules, decompositions and eager kernels.
namespace frit::ir {

/// How the values that reach one element are combined.
enum class Combine : std::uint8_t { replace, sum, prod, mean, amax, amin };

/// The `reduce` of `scatter_reduce` and `index_reduce`.
Combine parse_combine(std::string_view name);
/// The `reduce` of `scatter`: none, "add" or "multiply".
Combine parse_scatter_combine(const std::optional<std::string>& name);

/// The axes of the input that a mask covers, once their sizes are checked against its own.
Axes masked_axes(const Shape& input, const Shape& mask, const std::optional<Axes>& dims);

/// `index_put` with a mask as its only index.
struct MaskPlan {
  /// The first axis that the mask covers.
  std::int64_t first = 0;
  /// What the values broadcast to: the input's sizes, with one axis in place of the mask's. Its
  /// size is that of the values there, which is either 1 or the number of chosen elements.
  Shape sizes;
};

MaskPlan plan_mask(const Shape& input, const Shape& mask, const Shape& values,
                   const std::optional<Axes>& dims);

/// The texts for a mask that chooses "{value}" elements where there are "{limit}" values.
inline constexpr std::string_view unequal_count_message =
    "index_put: the mask chooses {value} elements, but there are {limit} values";
inline constexpr std::string_view short_source_message =
    "masked_scatter: the mask chooses {value} elements, but the source has only {limit}";

/// The view of `base` that a call of `slice_scatter`, `select_scatter` or `diagonal_scatter` fills.
TensorType filled_view(const Call<TensorType>& call, const TensorType& base);

}  // namespace frit::ir
