#pragma once

#include "codegen/cpu/jit/jit.h"
#include "runtime/cpu/matmul/microkernels.h"

namespace frit::codegen::cpu {

/// Writes a microkernel that takes a runtime::QuantizedTile, for vectors of so many f32.
void write_quantized_dots(const Module& module, runtime::MicrokernelShape shape, int lanes);

}  // namespace frit::codegen::cpu
