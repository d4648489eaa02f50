#pragma once

#include <optional>

#include "ir/base/target.h"
#include "ir/ops/layers/windows.h"
#include "passes/decompositions/value.h"

namespace frit::passes::gpu {

/// Two of a convolution's three tensors, from which the third is wanted. The images are [batch,
/// groups * channels, sizes...], the filters [groups * features, channels, taps...], and the
/// feature maps [batch, groups * features, outputs...].
struct ConvolutionOperands {
  std::optional<Value> images;
  std::optional<Value> filters;
  std::optional<Value> maps;
};

/// The sizes of the one that is wanted.
ir::Shape wanted_sizes(const ir::Convolution& plan, const ConvolutionOperands& given);

/// Multiplies a copy of the windows (im2col), for one block of output positions at a time. Operands
/// that are halves give f32.
Value in_blocks(const ir::Convolution& plan, const ConvolutionOperands& given,
                const ir::Target& target);

}  // namespace frit::passes::gpu
