#include "runtime/cpu/custom_calls.h"
#include "runtime/cpu/linalg/linalg.h"

namespace frit::runtime {
namespace {

/// Null for pivots, which are not multiplied.
const MatmulKernels* kernels_for(DType dtype, const Microkernels& microkernels) {
  return dtype != DType::i32 ? &microkernels.matmul(dtype, dtype) : nullptr;
}

void run(const ir::Call<Array>& call, std::span<const Array> results,
         const Microkernels& microkernels, int threads) {
  run_linalg(call, results, {kernels_for(call.operands.front().dtype, microkernels), threads});
}

void prepare(const ir::CustomCall& custom, const Microkernels& microkernels) {
  const DType dtype = custom.call.operands.front().dtype;
  if (const MatmulKernels* kernels = kernels_for(dtype, microkernels)) {
    prepare_linalg(*kernels);
  }
}

}  // namespace

constinit const CustomCallLibrary frit_linalg_library{run, prepare};

}  // namespace frit::runtime
