#pragma once

#include "codegen/cpu/jit/jit.h"
#include "runtime/cpu/matmul/microkernels.h"

namespace frit::codegen::cpu {

/// The host's microkernels for operands of these dtypes. They last as long as the process.
const runtime::MatmulKernels& matmul_kernels(DType left, DType right);

/// Microkernels that run on the host, with the tiles and instructions of any CPU.
runtime::MatmulKernels make_matmul_kernels(DType left, DType right, const ir::Target& target);

}  // namespace frit::codegen::cpu
