#pragma once

#include <cstdint>
#include <vector>

#include "passes/loops/reasons.h"
#include "passes/loops/schedule.h"
#include "passes/loops/sweeps.h"

// What a matmul's prologue and its epilogue have in common. Each is a pointwise stage that becomes
// a kernel whose items are tiles, and which the matmul calls.
namespace frit::passes {

/// axis = tile * length + within
struct Tiles {
  Tiles(const ir::SymInt& axis, std::int64_t length, LoopContext& context);

  ir::SymInt tile;
  ir::SymInt within;
  ir::SymInt whole;
};

/// Schedules the kernel, whose axes are those within one tile, as the work of each of the `items`.
Schedule schedule_tile(Kernel kernel, const ir::Shape& items, LoopContext& context);

/// Why no matmul can call the stage.
Reason objection_to_fusing(const Stage& stage, const LoopContext& context);

/// For each storage, how many operations load it, with each distinct load of a stage counted.
std::vector<int> count_reads(const std::vector<Operation>& operations, const LoopContext& context);

/// Takes out the operations that have become part of others.
std::vector<Operation> without_moved(std::vector<Operation> operations,
                                     const std::vector<bool>& has_moved, LoopContext& context);

}  // namespace frit::passes
