#pragma once

#include "passes/stages.h"

namespace frit::passes {

/// Cuts loops where a concat or a pad changes pieces, so that the long stretches load with no
/// condition. A parallel axis, which has no loop to cut, gets branches.
ir::Block partition(const ir::Shape& parallel, ir::Block body, LoopContext& context);

}  // namespace frit::passes
