#pragma once

// Finds the axes along which a stage may run in the same kernel as a group. Each function pairs
// axes of the stage with outer axes of the group. Whether fusing them pays is for fuse.cpp to say.

#include <optional>
#include <vector>

#include "passes/loops/fuse.h"

namespace frit::passes {

/// Pairs the consumer's axes with the outer axes along which it reads the group's own row. It may
/// split the group's axes to match.
std::optional<ir::AxisMap> match_consumer(Group& group, const Stage& consumer,
                                          const std::vector<ir::Expr>& loads, LoopContext& context);

/// Pairs the leading axes of a stage and of a group, if both move along them through one buffer.
std::optional<ir::AxisMap> match_sibling(const Group& group,
                                         const std::vector<ir::Expr>& group_loads,
                                         const Stage& stage, const std::vector<ir::Expr>& loads);

/// Pairs all the axes of one piece of a concatenation with those of a group of earlier pieces, if
/// their elements interleave in memory, or if they `may_lie_apart`. Interleaving is how a batch of
/// small matrices is assembled.
std::optional<ir::AxisMap> match_piece(const Group& group, const Stage& stage, bool may_lie_apart);

}  // namespace frit::passes
