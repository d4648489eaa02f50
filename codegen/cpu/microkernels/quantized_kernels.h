#pragma once

#include "codegen/cpu/jit/jit.h"
#include "runtime/cpu/matmul/microkernels.h"

namespace frit::codegen::cpu {

/// Writes a microkernel that takes a runtime::QuantizedTile, for vectors of so many f32.
/// `has_table_lookup` says that one instruction picks each of 16 lanes from a vector.
void write_quantized_dots(const Module& module, runtime::MicrokernelShape shape, int lanes,
                          bool has_table_lookup);

}  // namespace frit::codegen::cpu
