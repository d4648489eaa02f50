#pragma once

#include <span>

#include "ir/program/program.h"
#include "runtime/core/frame.h"
#include "runtime/core/machine_code.h"

namespace frit::runtime {

/// Runs the first step, which is a matmul, and the matmuls that join it. Returns how many ran.
std::size_t run_matmuls(std::span<const ir::Step> steps, const MachineCode& code,
                        const Frame& frame, int threads);

}  // namespace frit::runtime
