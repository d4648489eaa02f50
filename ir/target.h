#pragma once

namespace frit::ir {

/// What schedules need to know of the processor.
struct Target {
  int vector_bytes = 32;
  int vector_registers = 16;
};

}  // namespace frit::ir
