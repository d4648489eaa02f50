#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>

#include "ir/program/program.h"
#include "passes/loops/schedule.h"
#include "passes/loops/sweeps.h"

namespace frit::passes {

/// Gives each kernel a numbering of its own, so that repeated layers share one piece of code.
class KernelTable {
 public:
  KernelTable(ir::Program& program, const LoopContext& context)
      : program_(program), context_(context) {}

  /// Adds the kernel to the program unless its like is there, and returns its launch.
  ir::Launch launch_of(const Schedule& schedule);

 private:
  ir::Program& program_;
  const LoopContext& context_;
  std::unordered_map<std::string, std::size_t> numbers_;
  /// The texts that the kernels would have if their offsets were arguments.
  std::unordered_set<std::string> general_forms_;
};

}  // namespace frit::passes
