#pragma once

#include <span>

#include "ir/program/program.h"
#include "runtime/core/frame.h"
#include "runtime/core/machine_code.h"

namespace frit::runtime {

/// Runs the first step, which is a matmul, and the matmuls that join it. Returns how many ran.
std::size_t run_matmuls(std::span<const ir::Step> steps, const MachineCode& code,
                        const Frame& frame, int threads);

/// Generates every microkernel that the step could need, whatever its sizes turn out to be.
void prepare_matmul(const ir::LibraryCall& step, const MachineCode& code);

}  // namespace frit::runtime
