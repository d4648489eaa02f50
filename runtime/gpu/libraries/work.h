#pragma once

// What the runtime asks of a GPU's libraries.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "ir/ops/call.h"
#include "runtime/core/array.h"

namespace frit::runtime::gpu {

/// A handle, whose type is never defined. A null stream is the device's default one.
using Stream = struct StreamHandle*;

/// A batch of matrices. Element (i, j) of matrix b is number b * batch_stride + i * leading + j
/// or, if transposed, b * batch_stride + j * leading + i. Lines never overlap.
struct Matrices {
  const std::byte* data = nullptr;
  bool transposed = false;
  std::int64_t leading = 1;
  std::int64_t batch_stride = 0;
};

/// result = left * right, in f32 or f64 at full precision, or as prim.mixed_matmul. Every extent
/// and `leading` is from 1 to INT32_MAX.
struct Gemm {
  DType dtype = DType::f32;
  DType result_dtype = DType::f32;
  std::int64_t batch = 1;
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  std::int64_t depth = 1;
  Matrices left;
  Matrices right;
  /// Its matrices are in row-major order with no gaps, `result_stride` elements apart.
  std::byte* result = nullptr;
  std::int64_t result_stride = 0;
  /// Device memory that the library may use, so that it never allocates.
  std::span<std::byte> workspace;
};

/// A call for which `prim::is_vendor_call` holds. Its arguments are constants, and its first result
/// is not empty, unless it is attention. The first result of prim.vendor_linalg already holds the
/// copy of the matrices, and a real Fourier transform may overwrite its operand.
struct Work {
  /// Of every array.
  static constexpr std::size_t alignment = 16;

  ir::Call<Array> call;
  std::vector<Array> results;
  /// Aligned to 256 bytes.
  std::span<std::byte> workspace;
  Stream stream = nullptr;
};

/// A library's answer to some work: the bytes of workspace that it needs, or nothing if it
/// declines. It has queued the work only if the workspace had that many.
using Answer = std::optional<std::size_t>;

/// All that a library's plan for the work depends on.
using Signature = std::vector<std::int64_t>;
Signature signature_of(const Work& work);

/// A library keeps this many plans at most.
inline constexpr std::size_t most_plans = 1024;
/// A plan may use this much workspace. That is linear in the size of the tensors.
std::size_t most_workspace_for(const Work& work);

/// A prim.vendor_convolution, with the second axis of each tensor in its logical place, and with at
/// least two spatial axes.
struct Convolution {
  enum class Wanted : std::uint8_t { maps, images, filters };

  /// Gives nothing if a tensor is empty, or if the sizes are not those that the libraries derive
  /// from each other.
  static std::optional<Convolution> of(const Work& work);

  Wanted wanted;
  Array images;
  Array filters;
  Array maps;
  std::int64_t groups;
  ir::Axes strides;
  ir::Axes dilations;
  ir::Axes padding_before;
  ir::Axes padding_after;
  bool is_deterministic;
};

}  // namespace frit::runtime::gpu
