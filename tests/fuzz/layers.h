#pragma once

#include <functional>

#include "fuzz/generator.h"

// What the recipes for the layers of models share. Each shapes some tensor to suit, gives it
// parameters, and may follow the layer with what models put there.
namespace frit::fuzz {

/// Mostly of floats, as other dtypes seldom reach these layers.
Slot pick_input(Draft& draft, bool needs_floats);

/// Adds leading axes, or merges them.
Tensor with_rank(Tensor x, std::int64_t rank);
Slot keep_with_rank(Draft& draft, Slot slot, std::int64_t rank);

/// A captured tensor in the dtype of `like`, whose sizes follow from it.
Slot parameter(Draft& draft, Slot like, const std::function<Sizes(const Tensor&)>& sizes_for);

/// A gradient for the result of `forward`, which is kept.
Slot gradient_of(Draft& draft, const Step& forward);

/// Up to four pointwise steps on the result of `layer`, whose first operand is its source.
Step with_epilogue(Draft& draft, Step layer, std::int64_t feature_axis);

}  // namespace frit::fuzz
