#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "ir/sizes/sym_int.h"

// Reshape as index algebra. Nothing here records a guard.
namespace frit::ir {

/// The axes [begin, end).
struct AxisRange {
  std::size_t begin = 0;
  std::size_t end = 0;
  bool operator==(const AxisRange&) const = default;
};

/// Adjacent source axes that hold the same elements as adjacent target axes.
struct ReshapeGroup {
  AxisRange source;
  AxisRange target;
  bool operator==(const ReshapeGroup&) const = default;
};

/// Which source axes collapse into, or expand to, which target axes: in each group, one side has at
/// most one axis that is not a unit. A spare unit axis joins the next group, or else the last.
///
/// There is no grouping if axes are dealt out afresh, as from [2, 3] to [3, 2], or if it depends on
/// the values of symbols. To or from rank 0 the grouping is empty, provided that every size on the
/// other side can be 1; the caller checks that the symbolic ones are.
std::optional<std::vector<ReshapeGroup>> reshape_groups(const Shape& source_sizes,
                                                        const Shape& target_sizes);

/// The index in the source of the element at `target_index`. Only axes that have no grouping are
/// linearised together. Unit axes get index 0.
Shape source_index(const Shape& source_sizes, const Shape& target_sizes, const Shape& target_index);

}  // namespace frit::ir
