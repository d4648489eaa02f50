#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "ir/program/program.h"
#include "runtime/core/frame.h"
#include "runtime/core/machine_code.h"

namespace frit::runtime {

struct MatmulKernels;

/// A batch of matrices, at any alignment. There is a stride, in elements and of any sign, for each
/// batch axis, then for rows and for columns.
struct Factor {
  const std::byte* data = nullptr;
  std::span<const std::int64_t> strides;
};

/// An ir::Window with its sizes known.
struct Slide {
  std::int64_t size = 0;
  std::int64_t places = 0;
  std::int64_t taps = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t padding = 0;
};

/// Makes a matmul a prim.convolution. Its left factor is then the images, with strides for the
/// samples, each spatial axis and the channels; its rows are the places of all samples.
struct ConvolutionCall {
  std::span<const Slide> slides;
  std::int64_t groups = 1;
  bool is_transposed = false;
  /// Contiguous, or null.
  const std::byte* padding_terms = nullptr;
};

/// An ir::Epilogue with its sizes and addresses known.
struct EpilogueCall {
  KernelFunction kernel = nullptr;
  std::array<std::byte*, ir::Epilogue::most_buffers> buffers{};
  const std::int64_t* sizes = nullptr;
  std::size_t sums = 0;
  std::int64_t tile_rows = 1;
  std::int64_t tile_columns = 1;
  std::optional<std::int64_t> band_rows;
};

/// An ir::Matmul with its sizes and addresses known. Nothing that it writes overlaps what it
/// reads.
struct MatmulCall {
  const MatmulKernels* kernels = nullptr;
  std::span<const std::int64_t> batch;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t depth = 0;
  Factor left;
  /// Panels are contiguous, and need no strides.
  Factor right;
  /// Contiguous. An epilogue takes its place.
  std::byte* result = nullptr;
  bool is_packed = false;
  std::optional<ConvolutionCall> convolution;
  std::optional<EpilogueCall> epilogue;
};

/// result = left * right, for up to `ir::Matmul::most_joined` matmuls that do not depend on each
/// other. The bits do not depend on the thread count.
void multiply(std::span<const MatmulCall> calls, int threads);

}  // namespace frit::runtime
