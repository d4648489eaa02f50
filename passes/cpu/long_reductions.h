#pragma once

#include <vector>

#include "passes/loops/stages.h"

namespace frit::passes {

/// Turns a reduction that would leave a CPU's threads idle, or miss its caches, into two stages.
///
///     for j < 1000000: s += x[j]   ->   for p < 62, j < 16384: parts[p] += x[16384*p + j]
///                                       for p < 62: s += parts[p]
std::vector<Stage> split_long_reduction(Stage stage, LoopContext& context);

}  // namespace frit::passes
