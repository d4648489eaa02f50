#pragma once

#include <cstddef>
#include <span>

#include "runtime/core/array.h"
#include "runtime/gpu/driver.h"

namespace frit::runtime::gpu {

/// What NVIDIA advises for its largest GPUs.
inline constexpr std::size_t matmul_workspace_bytes = std::size_t{32} << 20;

/// Queues a copy of a GPU's array into new contiguous memory. It takes a kernel, and so comes from
/// the layer that compiles them.
using Packer = Array (*)(const Array& array);

/// [batch..., rows, depth] by [batch..., depth, columns], with any strides.
struct Multiplication {
  Array left;
  Array right;
  /// Filled in row-major order.
  std::byte* result = nullptr;
  /// May be empty if there is nothing to multiply.
  std::span<std::byte> workspace;
};

/// Queues the matmul as calls of the vendor's BLAS, having packed the operands that BLAS cannot
/// address. Returns whether it packed any.
bool multiply(Driver& driver, Multiplication matmul, Packer pack, Stream stream);

}  // namespace frit::runtime::gpu
