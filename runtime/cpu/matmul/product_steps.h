#pragma once

#include <cstddef>

#include "ir/program/program.h"
#include "runtime/core/frame.h"
#include "runtime/core/machine_code.h"

namespace frit::runtime {

/// Performs the product at step `first` and those that join it. Returns how many steps that was.
std::size_t perform_products(const ir::Program& program, const MachineCode& code, std::size_t first,
                             const Frame& frame, int threads);

}  // namespace frit::runtime
