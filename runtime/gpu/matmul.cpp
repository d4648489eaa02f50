#include "runtime/gpu/matmul.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "ir/base/fail.h"
#include "ir/ops/primitives/vendors.h"

namespace frit::runtime::gpu {
namespace {

/// Past this many calls of BLAS, copying the operands so that one call will do costs less.
constexpr std::int64_t most_calls = 16;

/// BLAS's leading dimension for a matrix whose rows or columns have `length` contiguous elements,
/// or nothing if they overlap or run backward.
std::optional<std::int64_t> leading_of(std::int64_t lines, std::int64_t line_stride,
                                       std::int64_t length, std::int64_t stride) {
  const std::int64_t leading = lines == 1 ? length : line_stride;
  if ((length == 1 || stride == 1) && leading >= length && leading <= INT32_MAX) {
    return leading;
  }
  return std::nullopt;
}

/// The last two axes as BLAS takes them, if it can.
std::optional<Matrices> matrices_of(const Array& array) {
  const std::int64_t row = array.rank() - 2;
  for (const bool transposed : {false, true}) {
    const std::int64_t outer = transposed ? row + 1 : row;
    const std::int64_t inner = transposed ? row : row + 1;
    if (const auto leading = leading_of(array.sizes[outer], array.strides[outer],
                                        array.sizes[inner], array.strides[inner])) {
      return Matrices{array.data, transposed, *leading};
    }
  }
  return std::nullopt;
}

/// An axis of the batch, with its strides.
struct BatchAxis {
  std::int64_t size = 1;
  std::int64_t left = 0;
  std::int64_t right = 0;
  std::int64_t result = 0;
};

/// The axes whose sizes are not 1, innermost first, merged where both operands allow it.
std::vector<BatchAxis> batch_axes(const Array& left, const Array& right) {
  std::vector<BatchAxis> axes;
  std::int64_t result = left.sizes[left.rank() - 2] * right.sizes.back();
  for (std::int64_t axis = left.rank() - 3; axis >= 0; --axis) {
    const BatchAxis next{left.sizes[axis], left.strides[axis], right.strides[axis], result};
    result *= next.size;
    if (next.size == 1) {
      continue;
    }
    if (!axes.empty() && next.left == axes.back().left * axes.back().size &&
        next.right == axes.back().right * axes.back().size) {
      axes.back().size *= next.size;
    } else {
      axes.push_back(next);
    }
  }
  return axes;
}

/// One call of BLAS covers the `inner` axis, and there is a call for each element of the others.
struct Batch {
  BatchAxis inner;
  std::vector<BatchAxis> outer;
  std::int64_t calls = 1;
};

Batch batch_of(const Array& left, const Array& right) {
  Batch batch{.outer = batch_axes(left, right)};
  const auto covered = [](const BatchAxis& axis) {
    return axis.left >= 0 && axis.right >= 0 ? axis.size : 0;
  };
  const auto best = std::ranges::max_element(batch.outer, {}, covered);
  if (best != batch.outer.end() && covered(*best) > 0) {
    batch.inner = *best;
    batch.outer.erase(best);
  }
  for (const BatchAxis& axis : batch.outer) {
    batch.calls *= axis.size;
  }
  return batch;
}

Array pack(const Array& array, Fallback fallback) {
  return fallback(ir::call_of(ir::prim::Contiguous<Array>{array})).front();
}

/// Packs one matrix for all of those that an axis of the batch repeats.
Array pack_matrices(const Array& array, Fallback fallback) {
  Array distinct = array;
  for (std::int64_t axis = 0; axis < array.rank() - 2; ++axis) {
    distinct.sizes[axis] = array.strides[axis] == 0 ? 1 : array.sizes[axis];
  }
  Array packed = pack(distinct, fallback);
  for (std::int64_t axis = 0; axis < array.rank() - 2; ++axis) {
    packed.strides[axis] = array.strides[axis] == 0 ? 0 : packed.strides[axis];
  }
  packed.sizes = array.sizes;
  return packed;
}

/// Packs the operands that BLAS cannot address, and returns whether there were any.
bool make_addressable(Array& left, Array& right, Fallback fallback) {
  bool has_packed = false;
  for (Array* operand : {&left, &right}) {
    if (!matrices_of(*operand)) {
      *operand = pack_matrices(*operand, fallback);
      has_packed = true;
    }
  }
  if (batch_of(left, right).calls <= most_calls) {
    return has_packed;
  }
  for (Array* operand : {&left, &right}) {
    if (batch_of(*operand, *operand).calls > 1) {
      *operand = pack(*operand, fallback);
    }
  }
  return true;
}

void check_extents(const Gemm& gemm) {
  if (std::max({gemm.batch, gemm.rows, gemm.columns, gemm.depth}) > INT32_MAX) {
    fail(Error::Kind::resource,
         "a matrix product on a GPU takes sizes up to {}, got {} of [{}, {}] by [{}, {}]",
         INT32_MAX, gemm.batch, gemm.rows, gemm.depth, gemm.depth, gemm.columns);
  }
}

}  // namespace

bool multiply(Driver& driver, Multiplication matmul, Fallback fallback, Stream stream) {
  Array& left = matmul.left;
  Array& right = matmul.right;
  Gemm gemm{.dtype = left.dtype,
            .result_dtype = matmul.result_dtype,
            .rows = left.sizes[left.rank() - 2],
            .columns = right.sizes.back(),
            .depth = left.sizes.back(),
            .workspace = matmul.workspace};
  const auto element = static_cast<std::int64_t>(size_of(gemm.dtype));
  const auto result_element = static_cast<std::int64_t>(size_of(gemm.result_dtype));
  Array result{gemm.result_dtype, left.sizes};
  result.sizes.back() = gemm.columns;
  if (result.numel() == 0) {
    return true;
  }
  if (gemm.depth == 0) {
    driver.zero(matmul.result, result.numel() * result_element, stream);
    return true;
  }
  check_extents(gemm);
  const bool has_packed = make_addressable(left, right, fallback);
  const Batch batch = batch_of(left, right);
  gemm.batch = batch.inner.size;
  check_extents(gemm);
  gemm.left = matrices_of(left).value();
  gemm.right = matrices_of(right).value();
  gemm.left.batch_stride = batch.inner.left;
  gemm.right.batch_stride = batch.inner.right;
  gemm.result = matmul.result;
  gemm.result_stride = batch.inner.result;
  for (std::int64_t call = 0; call < batch.calls; ++call) {
    Gemm part = gemm;
    std::int64_t rest = call;
    for (const BatchAxis& axis : batch.outer) {
      const std::int64_t position = rest % axis.size;
      part.left.data += position * axis.left * element;
      part.right.data += position * axis.right * element;
      part.result += position * axis.result * result_element;
      rest /= axis.size;
    }
    if (!driver.multiply(part, stream)) {
      const ir::prim::MixedMatmul<Array> declined{left, right, gemm.result_dtype};
      driver.copy(matmul.result, fallback(ir::call_of(declined)).front().data,
                  result.numel() * result_element, stream);
      return false;
    }
  }
  return !has_packed;
}

}  // namespace frit::runtime::gpu
