#pragma once

#include <optional>
#include <vector>

#include "passes/loops/stages.h"

namespace frit::passes {

/// The stage on fresh axes, the first of which numbers the parts. Each part has `length` steps of
/// the outermost ordered axis, or what is left of them.
Stage in_parts(Stage stage, std::int64_t length, LoopContext& context);

/// Cuts a scan or an arg-reduction into stages over parts, each of which has `length` steps of the
/// outermost ordered axis. With no length, or one that covers the axis, the stage stays whole.
///
/// A `cumsum` becomes the sum of each part, a scan of those sums, and a scan of each part that
/// starts from the sum of the parts before it. An `argmax` becomes the maximum of each part and its
/// position, and a choice of the first part with the greatest maximum.
std::vector<Stage> split_into_ordered_parts(Stage stage, std::optional<std::int64_t> length,
                                            LoopContext& context);

}  // namespace frit::passes
