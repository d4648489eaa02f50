#pragma once

#include <vector>

#include "passes/stages.h"

namespace frit::passes {

/// The positions in `index`, ordered so that the loads in `value` walk through memory.
ir::Axes order_by_loads(const ir::Shape& index, ir::Expr value);

/// Prepares a stage for fusion: splits axes that its indices divide, orders reduced axes by stride,
/// and turns a reduction that would leave threads or caches idle into partial ones and their total.
std::vector<Stage> shape_stage(Stage stage, LoopContext& context);

}  // namespace frit::passes
