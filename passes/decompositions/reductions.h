#pragma once

#include <string_view>

#include "ir/ops/indexing/indexing.h"
#include "ir/ops/primitive.h"
#include "passes/decompositions/value.h"

// Pieces that the reductions, norms, indexing ops and matmuls have in common.
namespace frit::passes {

/// prim.reduce over ascending axes. Unlike the users' ops it does not promote, accepts empty axes
/// without a guard, and reduces nothing when given no axis.
Value reduce(ir::Reduction reduction, const Value& x, const ir::Axes& axes, bool keepdim = false);

/// What a sum, prod, min or max of no elements gives, as a tensor of rank 0.
Value identity_of(ir::Reduction reduction, DType dtype, Builder& builder);

/// How many elements a reduction over `axes` combines.
ir::SymInt row_length(const Value& x, const ir::Axes& axes);
/// These two keep the axes, and do not promote.
Value row_sum(const Value& x, const ir::Axes& axes);
Value row_mean(const Value& x, const ir::Axes& axes);

/// `x` rounded to `dtype`, in the dtype in which that is summed.
Value summand(const Value& x, DType dtype);

Value vector_norm(const Value& x, double ord, const ir::Axes& axes, bool keepdim);

/// The indices as i64 in [0, limit). Any out of range make the call raise in the name of `op`.
Value checked_indices(std::string_view op, const Value& indices, const ir::SymInt& limit,
                      ir::Negatives negatives);

/// As `gather`, for checked indices.
Value take_along(const Value& x, std::int64_t axis, const Value& indices);

}  // namespace frit::passes
