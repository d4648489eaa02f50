#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "ir/ops/call.h"
#include "ir/ops/indexing/indexing.h"
#include "runtime/core/array.h"

// What the kernels that read at indices share with those that write there.
namespace frit::runtime::eager {

/// A copy.
Array flattened(const Array& array);
/// An array of rank 0 becomes a vector.
Array at_least_1d(const Array& array);

/// Python's `input[indices]`, checked in the name of `op`. `out` is contiguous.
void take(std::string_view op, const Array& out, const Array& input,
          const std::vector<Array>& indices, const std::optional<ir::Axes>& dims,
          ir::Negatives negatives);

/// The same for `gather`.
void take_along(std::string_view op, const Array& out, const Array& input, std::int64_t axis,
                const Array& indices, ir::Negatives negatives);

}  // namespace frit::runtime::eager
