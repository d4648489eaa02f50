#pragma once

#include "codegen/cpu/jit/jit.h"
#include "runtime/cpu/matmul/microkernels.h"

namespace frit::codegen::cpu {

/// Write the two microkernels that take a runtime::WinogradTile, for f32 or i16.
void write_winograd_input(const Module& module, const runtime::Tiling& tiling);
void write_winograd_output(const Module& module, const runtime::Tiling& tiling);

}  // namespace frit::codegen::cpu
