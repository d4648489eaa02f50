#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace frit::runtime {

struct ProductKernels;

/// A batch of matrices, at any alignment. There is a stride, in elements and of any sign, for each
/// batch axis, then for rows and for columns.
struct Factor {
  const std::byte* data = nullptr;
  std::span<const std::int64_t> strides;
};

/// An ir::Product with its sizes and addresses known. The result is contiguous and overlaps
/// neither factor.
struct ProductCall {
  std::span<const std::int64_t> batch;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t depth = 0;
  Factor left;
  Factor right;
  std::byte* result = nullptr;
};

/// result = left * right, in the kernels' dtype. The bits do not depend on the thread count.
void multiply(const ProductKernels& kernels, const ProductCall& call, int threads);

}  // namespace frit::runtime
