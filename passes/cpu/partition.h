#pragma once

#include "passes/loops/stages.h"

namespace frit::passes {

/// Cuts loops where a concat or a pad changes pieces, or an index reaches its clamp, so that the
/// long stretches load by strides with no condition. A parallel axis, which has no loop to cut,
/// gets branches.
ir::Block partition(const ir::Shape& parallel, ir::Block body, LoopContext& context);

}  // namespace frit::passes
