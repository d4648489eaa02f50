#pragma once

#include <cstdint>

#include "ir/program/loops.h"
#include "ir/sizes/sym_int.h"

namespace frit::passes {

/// A loop nest in the numbering of the whole program.
struct Schedule {
  ir::Shape parallel;
  ir::Block body;
  ir::SymInt item_cost;
  ir::SymInt scratch_bytes;
  std::int64_t shared_bytes = 0;
};

}  // namespace frit::passes
