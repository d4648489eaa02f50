#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "ir/program/library_call.h"
#include "runtime/core/machine_code.h"

namespace frit::runtime {

namespace matmuls {
class BoundedBytes;
}  // namespace matmuls

/// A batch of matrices, at any alignment. There is a stride, in elements and of any sign, for each
/// batch axis, then for rows and for columns.
struct Operand {
  const std::byte* data = nullptr;
  std::span<const std::int64_t> strides;
};

/// An ir::Window with its sizes known.
struct Slide {
  std::int64_t size = 0;
  std::int64_t outputs = 0;
  std::int64_t taps = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t padding = 0;
};

/// Makes a matmul a convolution. Its left operand is then the images, with strides for the samples,
/// each spatial axis and the channels. M counts the output positions of all samples.
struct ConvolutionCall {
  std::span<const Slide> slides;
  std::int64_t groups = 1;
  bool is_transposed = false;
  /// What each tap adds to each column where it falls in the padding. Contiguous, or null.
  const std::byte* padding_terms = nullptr;
  /// The filters after Winograd's transform, or null.
  const std::byte* winograd_panels = nullptr;
};

/// An ir::FusedKernel with its sizes and addresses known.
struct FusedCall {
  KernelFunction kernel = nullptr;
  std::array<std::byte*, ir::FusedKernel::most_buffers> buffers{};
  const std::int64_t* sizes = nullptr;
  std::size_t tile = 0;
  std::int64_t tile_columns = 1;
  /// Set by the thread that runs it.
  std::byte* scratch = nullptr;

  /// Runs some items. The tile's buffer exists only from byte `offset` on, which is at `memory`.
  void run(std::int64_t begin, std::int64_t end, std::byte* memory, std::int64_t offset);
};

struct EpilogueCall : FusedCall {
  std::int64_t tile_rows = 1;
  std::optional<std::int64_t> band_rows;
};

/// An ir::Matmul with its sizes and addresses known. Nothing that it writes overlaps what it reads.
struct MatmulCall {
  const MatmulKernels* kernels = nullptr;
  std::span<const std::int64_t> batch;
  std::int64_t m = 0;
  std::int64_t n = 0;
  /// In elements.
  std::int64_t k = 0;
  Operand left;
  /// Panels are contiguous, and need no strides.
  Operand right;
  /// Contiguous. An epilogue takes its place.
  std::byte* result = nullptr;
  bool is_packed = false;
  std::optional<ConvolutionCall> convolution;
  std::optional<FusedCall> prologue;
  /// Null unless microkernels can do the prologue's work.
  const ir::QuantizedColumns* quantized = nullptr;
  std::optional<EpilogueCall> epilogue;
  /// Set by `multiply` if it has split the left operand, which is then these bytes.
  const matmuls::BoundedBytes* bounded = nullptr;
};

/// result = left * right, for up to `ir::Matmul::most_joined` matmuls that do not depend on each
/// other. The bits do not depend on the thread count.
void multiply(std::span<const MatmulCall> calls, int threads);

}  // namespace frit::runtime
