#pragma once

#include "ir/ops/layers/windows.h"
#include "passes/decompositions/value.h"

// The parts of a convolution's fallback that a backend may also want.
namespace frit::passes {

/// The geometry of a prim.convolution or a prim.filter_gradient.
ir::Convolution plan_of(const ir::Call<ir::TensorType>& call);

/// The geometry of a primitive that has strides, dilations and padding. The filters are [groups,
/// features, channels, taps...].
ir::Convolution plan_of(const auto& primitive, const ir::Shape& images, const ir::Shape& filters,
                        const ir::Shape& maps) {
  ir::Convolution plan{.batch = images[0],
                       .groups = ir::guard_value(filters[0]),
                       .channels = filters[2],
                       .features = filters[1]};
  for (std::size_t axis = 0; axis < primitive.strides.size(); ++axis) {
    const std::int64_t padding = primitive.padding_before[axis];
    plan.windows.push_back({.size = images[axis + 2],
                            .outputs = maps[axis + 2],
                            .taps = ir::guard_value(filters[axis + 3]),
                            .stride = primitive.strides[axis],
                            .dilation = primitive.dilations[axis],
                            .padding = padding,
                            .overhang = primitive.padding_after[axis] - padding});
  }
  return plan;
}

/// Gives such a primitive the strides, dilations and padding of the windows.
void set_windows(auto& primitive, const ir::Windows& windows) {
  for (const ir::Window& window : windows) {
    primitive.strides.push_back(window.stride);
    primitive.dilations.push_back(window.dilation);
    primitive.padding_before.push_back(window.padding);
    primitive.padding_after.push_back(window.padding + window.overhang);
  }
}

/// Whether each filter sees one channel, and too few filters share that channel to fill a vector.
bool is_depthwise(const ir::Convolution& plan);

/// Whether the convolution is depthwise, and is best computed as a sum with one term for each tap.
bool suits_unrolling(const ir::Convolution& plan);

/// A convolution's filters as [taps, groups, features], if it is depthwise.
Value weights_by_tap(const Value& filters);

/// The sum for a convolution that suits unrolling. The weights are as `weights_by_tap` gives them.
Value unrolled_convolution(const ir::Convolution& plan, const Value& input, const Value& weights);

}  // namespace frit::passes
