#pragma once

#include <vector>

#include "ir/ops/call.h"
#include "ir/ops/promotion.h"

namespace frit::ir {

/// What is done to an operand before a pointwise op computes.
struct Conversion {
  /// If this is a half, the op then computes in f32.
  DType dtype;
  /// Whether a number outside `fitting_values` raises, where otherwise it would wrap.
  bool must_fit = false;
  Limit limit = Limit::none;
};

/// One for each operand. The call must have passed its rule.
std::vector<Conversion> conversions_of(const Call<TensorType>& call);

}  // namespace frit::ir
