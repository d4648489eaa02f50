#pragma once

#include "ir/graph/graph.h"
#include "passes/loops/schedule.h"
#include "passes/lowering/lower_control_flow.h"

namespace frit::passes::serial {

/// A whole loop as one kernel, before any schedule.
struct UnrolledLoop {
  /// Axes along which the loop's state never interacts. Each point runs the whole body.
  ir::Shape batch;
  ir::Block body;
};

using Scheduler = Schedule (*)(UnrolledLoop loop, LoopContext& context);

/// Makes one kernel of a prim.for or a prim.while whose body is small, or else gives false. The
/// body is unrolled into scalar expressions, and each element of the carry becomes a variable:
///
///     for(body, n, carry=[y: f32[2]])     ->    first a = y[0], b = y[1]
///       body(i, y) = flip(y) * 0.5              repeat for i < n: next a = b * 0.5, b = a * 0.5
///
/// A large carry fits in two cases. Its long axes may be batch axes, which the body treats one
/// position at a time. Or the body may read and replace just a few of its elements.
bool lower_to_one_kernel(const ir::Graph& graph, const ir::Node& node, OuterLowering& outer,
                         LoopContext& context, Scheduler schedule);

}  // namespace frit::passes::serial
