#pragma once

#include <vector>

#include "passes/loops/stages.h"

namespace frit::passes {

/// Turns a reduction that would leave a CPU's threads idle, or miss its caches, into partial
/// reductions and their total. `sum(x)` of a long vector becomes sums of blocks and a sum of those.
std::vector<Stage> split_long_reduction(Stage stage, LoopContext& context);

}  // namespace frit::passes
