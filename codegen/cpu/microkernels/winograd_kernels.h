#pragma once

#include "codegen/cpu/jit/jit.h"

namespace frit::codegen::cpu {

/// Write the two microkernels that take a runtime::WinogradTile, for vectors of so many f32.
void write_winograd_input(const Module& module, int lanes);
void write_winograd_output(const Module& module, int lanes);

}  // namespace frit::codegen::cpu
