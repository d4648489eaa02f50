#pragma once

#include <cstdint>
#include <span>

#include "ir/program/program.h"
#include "runtime/core/frame.h"
#include "runtime/core/machine_code.h"

namespace frit::runtime {

/// A program with its machine code. Any number of threads may run it at once.
class Executable {
 public:
  Executable(ir::Program program, MachineCode code);

  /// The inputs must pass the guards. A thread count of 0 stands for OpenMP's own. Unless
  /// `step_seconds` is empty it receives the time of each launch and library call that runs, in
  /// order. The time of joined matmuls goes to the first of them.
  [[nodiscard]] Results run(std::span<const Array* const> inputs,
                            std::span<const std::int64_t> symbols, int threads,
                            std::span<double> step_seconds = {}) const;

  [[nodiscard]] const ir::Program& program() const { return program_; }

 private:
  ir::Program program_;
  MachineCode code_;
  bool has_many_steps_;
};

}  // namespace frit::runtime
