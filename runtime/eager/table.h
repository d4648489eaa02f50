#pragma once

#include <string_view>
#include <vector>

#include "ir/ops/call.h"
#include "runtime/core/array.h"

namespace frit::runtime::eager {

/// An op's reference implementation: `{"softmax", kernel<softmax>}`. The outputs are allocated as
/// the rule says, and may be empty or strided; for an op that writes, the output is its first
/// operand. A call whose results are views runs no kernel.
struct Kernel {
  using Function = void (*)(const std::vector<Array>& outs, const ir::Call<Array>& call);

  std::string_view op;
  Function function;
};

template <class Function>
inline constexpr bool takes_all_outputs = false;
template <class... Rest>
inline constexpr bool takes_all_outputs<void (*)(const std::vector<Array>&, Rest...)> = true;

/// Adapts `void f(const Array& out, parameters...)`, or the same with a vector of outputs.
template <auto function>
void kernel(const std::vector<Array>& outs, const ir::Call<Array>& call) {
  if constexpr (takes_all_outputs<decltype(function)>) {
    ir::unpack(function, call, outs);
  } else {
    ir::unpack(function, call, outs.at(0));
  }
}

// One family a file. Each is also listed in run.cpp.
std::vector<Kernel> copy_kernels();
std::vector<Kernel> pointwise_kernels();
std::vector<Kernel> factory_kernels();
std::vector<Kernel> random_kernels();
std::vector<Kernel> reduction_kernels();
std::vector<Kernel> norm_kernels();
std::vector<Kernel> window_kernels();
std::vector<Kernel> resampling_kernels();
std::vector<Kernel> indexing_kernels();
std::vector<Kernel> scatter_kernels();
std::vector<Kernel> matmul_kernels();
std::vector<Kernel> linalg_kernels();
std::vector<Kernel> counting_kernels();
std::vector<Kernel> quantization_kernels();
std::vector<Kernel> sequence_kernels();

}  // namespace frit::runtime::eager
