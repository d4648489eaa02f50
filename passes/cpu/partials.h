#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "passes/loops/stages.h"

namespace frit::passes {

/// Turns a reduction into a stage that reduces each `length` steps of its outermost reduced axis,
/// and stages that combine those results. With no length, or one that covers the axis, the stage
/// stays whole.
///
/// An `argmax` becomes the maximum of each part and its position, and a choice of the first part
/// with the greatest maximum.
std::vector<Stage> split_into_partials(Stage stage, std::optional<std::int64_t> length,
                                       LoopContext& context);

}  // namespace frit::passes
