#pragma once

#include <cstdint>

#include "ir/program/loops.h"
#include "ir/sizes/sym_int.h"

namespace frit::passes {

/// A scheduled kernel whose buffers and symbols still have the whole program's numbers. See
/// ir::LoopNest and ir::Launch for the fields.
struct Schedule {
  ir::Shape parallel;
  ir::Block body;
  ir::SymInt item_cost;
  ir::SymInt scratch_bytes;
  std::int64_t shared_bytes = 0;
};

}  // namespace frit::passes
