#pragma once

#include "ir/target.h"
#include "passes/sweeps.h"

namespace frit::passes {

/// A loop nest in the numbering of the whole program.
struct Schedule {
  ir::Shape parallel;
  ir::Block body;
  ir::SymInt item_cost;
  ir::SymInt scratch_bytes;
  std::int64_t shared_bytes = 0;
};

/// Orders, tiles and vectorises a kernel's loops for a CPU.
Schedule schedule_for_cpu(Kernel kernel, const ir::Target& target, LoopContext& context);

}  // namespace frit::passes
