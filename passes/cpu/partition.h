#pragma once

#include "passes/loops/stages.h"

namespace frit::passes {

/// Cuts loops where a concatenation or a pad moves to its next piece, or where an index reaches its
/// clamp, so that the long pieces load by strides with no condition. A parallel axis has no loop to
/// cut, and gets branches instead.
///
///     for i < 99: y[i] = x[i - 1] if i >= 1   ->   y[0] = 0; for i < 98: y[i + 1] = x[i]
ir::Block partition(const ir::Shape& parallel, ir::Block body, LoopContext& context);

}  // namespace frit::passes
