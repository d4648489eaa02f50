#pragma once

#include <span>

#include "ir/program/program.h"
#include "runtime/core/frame.h"
#include "runtime/core/machine_code.h"

namespace frit::runtime {

/// What a library call needs of the program's run that it is part of.
struct CallContext {
  const MachineCode& code;
  const Frame& frame;
  int threads = 1;
};

/// Runs the first step, which is a library call, together with any that join it. Returns how many
/// steps ran.
std::size_t run_library_call(std::span<const ir::Step> steps, const CallContext& context);

/// Generates every microkernel that the call could need, at any sizes.
void prepare_library_call(const ir::LibraryCall& call, const MachineCode& code);

}  // namespace frit::runtime
