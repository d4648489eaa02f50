#pragma once

#include "passes/transforms/graphs.h"

namespace frit::passes {

/// The sum of the cotangents that have reached one value, of which there is at least one.
///
/// The cotangents of slices and gathers are mostly zeros, and adding each would take time in
/// proportion to the whole. So those of slices that do not overlap are concatenated, and those of
/// gathers are scattered onto the sum of the rest.
Value accumulate(const ValueList& terms);

/// `piece`, with zeros around it along one axis, in the form that `accumulate` looks for.
Value among_zeros(const Value& piece, std::int64_t axis, const ir::SymInt& start,
                  const ir::SymInt& size);

}  // namespace frit::passes
