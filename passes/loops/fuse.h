#pragma once

#include <variant>
#include <vector>

#include "passes/loops/stages.h"

namespace frit::passes {

/// Stages that will run as one kernel. One point of the outer axes is a row. Every member has those
/// axes among its own, and reads from the other members only what they write in the same row.
struct Group {
  ir::Shape outer;
  std::vector<Stage> members;
};

using FusedOperation = std::variant<Group, ir::LibraryCall>;

/// Takes stages, producers first, and returns groups of them in an order in which they can run.
/// Each stage joins the group of a producer, or a recent group that reads the same data, along the
/// axes on which the two agree. Library calls pass through.
///
///     for i, j: s[i] += x[i, j]                for i:
///     for i, j: y[i, j] = x[i, j] / s[i]  ->     for j: s[i] += x[i, j]
///                                                for j: y[i, j] = x[i, j] / s[i]
std::vector<FusedOperation> fuse(std::vector<Operation> operations, LoopContext& context);

}  // namespace frit::passes
