#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "ir/ops/indexing/indexing.h"
#include "passes/decompositions/value.h"

// What the ops that read at indices share with those that write there.
namespace frit::passes {

Value flattened(const Value& x);
/// A tensor of rank 0 becomes a vector.
Value at_least_1d(const Value& x);

/// The operands of prim.gather or prim.scatter for Python's `x[indices]`, checked in the name of
/// `op`.
std::vector<Value> positions_at(std::string_view op, const Value& x,
                                const std::vector<Value>& indices,
                                const std::optional<ir::Axes>& dims, ir::Negatives negatives);

/// The same for checked indices along one axis, which leave the other axes as they are.
std::vector<Value> positions_along(std::int64_t axis, const Value& indices);

}  // namespace frit::passes
