#pragma once

#include "ir/ops/windows.h"
#include "passes/decompositions/value.h"

// The parts of a convolution's fallback that a backend may also want.
namespace frit::passes {

/// The geometry of a prim.convolution.
ir::Convolution plan_of(const ir::Call<ir::TensorType>& convolution);

/// Whether each filter sees one channel, and too few filters share that channel to fill a vector.
bool is_depthwise(const ir::Convolution& plan);

/// Whether the convolution is depthwise, and is best computed as a sum with one term for each tap.
bool suits_unrolling(const ir::Convolution& plan);

/// A convolution's filters as [taps, groups, features], if it is depthwise.
Value weights_by_tap(const Value& filters);

/// The sum for a convolution that suits unrolling. The weights are as `weights_by_tap` gives them.
Value unrolled_convolution(const ir::Convolution& plan, const Value& input, const Value& weights);

}  // namespace frit::passes
