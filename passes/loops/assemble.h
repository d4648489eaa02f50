#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>

#include "ir/program/program.h"
#include "passes/loops/schedule.h"
#include "passes/loops/sweeps.h"

namespace frit::passes {

/// Turns schedules into a program's kernels and launches. Each kernel numbers its buffers and
/// symbols from 0, so that repeated layers share one piece of code.
///
///     b7[i] = exp(b3[i]); b9[i] = exp(b7[i])   ->   kernel0(b3, b7); kernel0(b7, b9)
class KernelTable {
 public:
  KernelTable(ir::Program& program, LoopContext& context) : program_(program), context_(context) {}

  /// Adds the kernel to the program, unless an identical one is there, and returns its launch.
  ir::Launch launch_of(Schedule schedule);

 private:
  ir::Program& program_;
  LoopContext& context_;
  std::unordered_map<std::string, std::size_t> numbers_;
  /// The texts that the kernels would have if their offsets were arguments.
  std::unordered_set<std::string> general_forms_;
};

}  // namespace frit::passes
