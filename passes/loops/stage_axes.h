#pragma once

#include <vector>

#include "passes/loops/stages.h"

namespace frit::passes {

/// For each load in `value`, its stride along each entry of `index`, or 0 if it has none. The loads
/// that move along the most axes come first.
std::vector<std::vector<double>> load_strides(const ir::Shape& index, ir::Expr value);

/// The positions in `index`, ordered so that the loads in `value` walk through memory.
ir::Axes order_by_loads(const ir::Shape& index, ir::Expr value);

/// Whether the stage is a reduction that may take its elements in any order.
bool is_reorderable(const Stage& stage);
/// Orders the reduced axes of such a stage by their strides.
void order_reduced_axes(Stage& stage);
/// Prepares a stage for fusion. It splits each axis that an index divides, and lets the backend
/// split a reduction that would leave the device idle.
///
///     for i < 32: y[i] = x[i / 8]   ->   for a < 4, b < 8: y[8*a + b] = x[a]
std::vector<Stage> shape_stage(Stage stage, LoopContext& context);

}  // namespace frit::passes
