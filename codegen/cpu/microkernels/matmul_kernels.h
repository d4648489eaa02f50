#pragma once

#include <frit/dtype.h>

#include "ir/base/target.h"
#include "runtime/cpu/matmul/microkernels.h"

namespace frit::codegen::cpu {

/// The process's microkernels for a dtype of the right factor, sized for the host.
const runtime::MatmulKernels& matmul_kernels(DType right);

/// Microkernels sized for any target. They run on the host, if slowly.
runtime::MatmulKernels make_matmul_kernels(DType right, ir::Target target);

}  // namespace frit::codegen::cpu
