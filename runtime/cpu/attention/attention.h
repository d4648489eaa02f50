#pragma once

#include "ir/program/program.h"
#include "runtime/core/frame.h"
#include "runtime/core/machine_code.h"

namespace frit::runtime {

struct AttentionKernels;

/// Does a library call whose work is an ir::Attention, a block of scores at a time. Each worker's
/// memory is linear in the number of keys, and the bits do not depend on the thread count.
/// `score_kernel` is the code of the call's kernel of that name, if it has one.
void attend(const AttentionKernels& kernels, const ir::LibraryCall& library_call,
            const Frame& frame, int threads, KernelFunction score_kernel = nullptr);

/// Generates every microkernel that attention under these rules could need.
void prepare_attention(const AttentionKernels& kernels, const ir::Attention::Rules& rules,
                       DType of_queries);

}  // namespace frit::runtime
