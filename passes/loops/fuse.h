#pragma once

#include <variant>
#include <vector>

#include "passes/loops/stages.h"

namespace frit::passes {

/// Stages that run as one kernel. Every member has the outer axes among its own, and reads from the
/// others only what they write at the same point of those axes: the same row.
struct Group {
  ir::Shape outer;
  std::vector<Stage> members;
};

using FusedOperation = std::variant<Group, ir::LibraryCall>;

/// The forward sweep of fusion: each stage joins a producer's group, or a recent group that reads
/// the same data, where their domains agree. The result is in an order in which it can run.
std::vector<FusedOperation> fuse(std::vector<Operation> operations, LoopContext& context);

}  // namespace frit::passes
