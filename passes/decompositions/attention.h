#pragma once

#include <optional>

#include "passes/decompositions/value.h"

// The parts of attention's fallback that a backend may also want.
namespace frit::passes {

/// The factor of the dot products, in the dtype in which they are computed.
Value attention_scale(const Value& query, std::optional<double> scale);

/// Scales, biases and masks the dot products of the queries that have these i64 positions.
Value scores_from(const Value& dots, const prim::Attention<Value>& given, const Value& positions);

}  // namespace frit::passes
