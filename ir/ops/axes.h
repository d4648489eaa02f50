#pragma once

#include <optional>

#include "ir/types/tensor_type.h"

// Lists of axes, for the rules of ops and for their decompositions and eager kernels.
namespace frit::ir {

/// The axes that `dim` names, ascending: all of them if it is absent or empty, and none at rank 0.
Axes reduced_axes(const std::optional<Axes>& dim, std::int64_t rank);
Axes reduced_axes(std::optional<std::int64_t> dim, std::int64_t rank);
/// For `any` and `all`, where an empty list names no axis.
Axes listed_axes(const std::optional<Axes>& dim, std::int64_t rank);

/// The axes from `begin` up to `end`.
Axes axis_range(std::int64_t begin, std::int64_t end);
/// The axes that are not among `axes`, ascending.
Axes other_axes(const Axes& axes, std::int64_t rank);

Shape sizes_along(const Shape& sizes, const Axes& axes);
Shape reduced_sizes(const Shape& sizes, const Axes& axes, bool keepdim);

/// Raises if one of the axes is empty, for a reduction that has no identity.
void require_elements(const TensorType& input, const Axes& axes);
/// A norm of negative or infinite order has no value for an empty axis.
void require_norm(const TensorType& input, double order, const Axes& axes);

}  // namespace frit::ir
