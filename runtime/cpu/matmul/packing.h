#pragma once

// Copies parts of a matmul's operands into the layouts that the microkernels read.

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "runtime/core/rounding.h"
#include "runtime/cpu/matmul/microkernels.h"

namespace frit::runtime::matmuls {

using std::int64_t;

inline constexpr int64_t cache_line = 64;

/// Full tiles, except that the last two share what is left: a thin tile cannot hide FMA latency.
inline int next_tile_rows(int64_t remaining, int most) {
  if (remaining <= most) {
    return static_cast<int>(remaining);
  }
  return static_cast<int>(std::min<int64_t>(most, ceil_div(remaining, 2)));
}

/// How many tiles of so many rows are sure to be full.
inline int64_t whole_tiles_in(int64_t rows) {
  return rows / Tiling::outer_rows - (rows % Tiling::outer_rows == 0 ? 0 : 1);
}

/// Memory that a thread keeps from one matmul to the next. It moves when it grows.
enum class Scratch : std::uint8_t {
  right,
  left,
  winograd,
  sums,
  padding_terms,
  prologue,
  fused_kernel,
  last_step
};
std::byte* scratch_for(Scratch purpose, int64_t bytes);

/// An operand seen as lines that run along K: rows of the left one, or columns of the right one.
/// `step` is the bytes from one line to the next, and `k_step` from one step of a line to the next.
/// The elements of a step divide that distance evenly. For packed columns, the two hold at the
/// start of each panel.
struct Lines {
  const std::byte* data = nullptr;
  int64_t count = 0;
  int64_t step = 0;
  int64_t k_step = 0;

  [[nodiscard]] Lines part(int64_t first, int64_t end) const {
    return {data + first * step, end - first, step, k_step};
  }
  [[nodiscard]] Lines from_k(int64_t k) const { return {data + k * k_step, count, step, k_step}; }
};

/// What one step of a line holds.
struct StepFormat {
  int element_bytes = 4;
  int elements = 1;

  [[nodiscard]] int bytes() const { return element_bytes * elements; }
};

inline StepFormat left_format(const Tiling& tiling) {
  return {tiling.left_bytes, tiling.step_elements};
}
inline StepFormat right_format(const Tiling& tiling) {
  return {tiling.right_bytes, tiling.step_elements};
}

/// Copies `length` steps of lines that have any strides. In the copy, each step is contiguous.
void gather(Lines source, int64_t length, StepFormat format, std::byte* to, int64_t step,
            int64_t k_step);

/// Copies the first `elements` of one step of each line, and fills the step with zeros. The copy
/// is contiguous along K.
Lines pad_step(Lines source, int elements, StepFormat format, std::byte* to);

/// Packs a number of whole panels of the right operand, or one partial one.
void pack_right(const MatmulKernels& kernels, Lines source, int64_t length, std::byte* packed,
                int64_t panel_step);

/// A convolution's filters where they lie. `columns` run along the channels of the first tap.
struct Filters {
  Lines columns;
  int64_t taps = 1;
  int64_t tap_step = 0;
};

/// Packs `length` steps of each tap into scratch, and returns panels whose K is [taps, steps].
Lines pack_filters(const MatmulKernels& kernels, Filters filters, int64_t length);

/// Copies the first few tiles of the left operand's rows, and returns them, contiguous along K.
Lines pack_left(const Tiling& tiling, Lines rows, int64_t length);

}  // namespace frit::runtime::matmuls
