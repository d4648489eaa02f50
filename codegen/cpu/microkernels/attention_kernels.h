#pragma once

#include <frit/dtype.h>

#include "ir/base/target.h"
#include "runtime/cpu/attention/kernels.h"

namespace frit::codegen::cpu {

/// The process's microkernels for attention in a floating dtype, sized for the host.
const runtime::AttentionKernels& attention_kernels(DType dtype);

/// Microkernels sized for any target. They run on the host, if slowly.
runtime::AttentionKernels make_attention_kernels(DType dtype, ir::Target target);

}  // namespace frit::codegen::cpu
