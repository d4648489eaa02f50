#pragma once

#include "codegen/cpu/microkernels/dot_products.h"
#include "codegen/cpu/microkernels/microkernels.h"
#include "runtime/cpu/matmul/microkernels.h"

// The microkernels around the dot products of bounded bytes. See
// runtime/cpu/matmul/bounded_bytes.h.
namespace frit::codegen::cpu {

void write_byte_split(const Module& module, runtime::MicrokernelShape shape);
void write_excess_rows(const Module& module, runtime::MicrokernelShape shape,
                       const runtime::Tiling& tiling, const DotProduct& dot);

}  // namespace frit::codegen::cpu
