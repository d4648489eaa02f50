#pragma once

#include <span>

#include "ir/ops/call.h"
#include "runtime/core/array.h"

namespace frit::runtime {

struct MatmulKernels;

/// What linear algebra may use to go faster. The results do not depend on the thread count.
struct LinalgResources {
  /// Those of the operands' dtype. Without them, the reference BLAS does all the work.
  const MatmulKernels* kernels = nullptr;
  int threads = 1;
};

/// Runs prim.linalg or prim.solve. The results may have any layout, and overlap no operand.
void run_linalg(const ir::Call<Array>& call, std::span<const Array> results,
                LinalgResources resources);

/// Generates the one microkernel that `run_linalg` may ask for.
void prepare_linalg(const MatmulKernels& kernels);

}  // namespace frit::runtime
