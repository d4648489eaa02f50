#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "runtime/core/array.h"
#include "runtime/gpu/driver.h"

namespace frit::runtime::gpu {

/// What NVIDIA advises for cuBLAS on its largest GPUs.
inline constexpr std::size_t library_workspace_bytes = std::size_t{32} << 20;

/// Queues a primitive as a compiled function of its own, and gives its contiguous results. That
/// takes kernels, and so comes from the layer that compiles them.
using Fallback = std::vector<Array> (*)(const ir::Call<Array>& call);

/// [batch..., rows, depth] by [batch..., depth, columns], with any strides.
struct Multiplication {
  Array left;
  Array right;
  /// Filled in row-major order.
  std::byte* result = nullptr;
  DType result_dtype = DType::f32;
  /// May be empty if there is nothing to multiply.
  std::span<std::byte> workspace;
};

/// Queues the matmul as calls of the vendor's BLAS, having packed the operands that BLAS cannot
/// address. Returns false if that, or a refusal of BLAS, needed the fallback.
bool multiply(Driver& driver, Multiplication matmul, Fallback fallback, Stream stream);

}  // namespace frit::runtime::gpu
