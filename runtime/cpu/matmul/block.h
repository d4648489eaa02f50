#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/cpu/matmul/microkernels.h"

// What the drivers of plain matmuls and of convolutions share.
namespace frit::runtime::matmuls {

using std::int64_t;

inline constexpr int64_t cache_line = 64;

inline int64_t ceil_div(int64_t dividend, int64_t divisor) {
  return (dividend + divisor - 1) / divisor;
}

/// Where piece `index` starts when `extent` is cut into `pieces` nearly equal ones.
inline int64_t start_of(int64_t index, int64_t pieces, int64_t extent) {
  return extent / pieces * index + std::min(index, extent % pieces);
}

/// Full tiles, except that the last two share what is left: a thin tile cannot hide FMA latency.
inline int next_tile_rows(int64_t remaining, int most) {
  if (remaining <= most) {
    return static_cast<int>(remaining);
  }
  return static_cast<int>(std::min<int64_t>(most, ceil_div(remaining, 2)));
}

/// Memory that a thread keeps from one matmul to the next. It moves when it grows.
enum class Room : std::uint8_t { right, left, sums, scratch };
std::byte* room_for(Room purpose, int64_t bytes);

/// A factor seen as lines that run along depth: rows of the left one, or columns of the right one.
/// Steps are in bytes. Packed columns have the steps that are right at the start of each panel.
struct Lines {
  const std::byte* data = nullptr;
  int64_t count = 0;
  int64_t step = 0;
  int64_t depth_step = 0;

  [[nodiscard]] Lines part(int64_t first, int64_t end) const {
    return {data + first * step, end - first, step, depth_step};
  }
  [[nodiscard]] Lines from_depth(int64_t k) const {
    return {data + k * depth_step, count, step, depth_step};
  }
};

/// Copies elements of `bytes` bytes, one at a time.
void gather(Lines source, int64_t depth, int bytes, std::byte* to, int64_t step,
            int64_t depth_step);

/// Packs a number of whole panels, or one partial one. The source has the right factor's dtype.
void pack(const MatmulKernels& kernels, Lines source, int64_t depth, std::byte* packed,
          int64_t panel_step);

/// Rows of sums in memory.
struct Sums {
  std::byte* data = nullptr;
  int64_t step = 0;

  [[nodiscard]] std::byte* row(int64_t index) const { return data + index * step; }
};

/// Some columns of the right factor over some depth, in the form that the outer kernels read.
class Panels {
 public:
  enum class Source : std::uint8_t {
    packed,    ///< Is in panels already.
    unpacked,  ///< Gets packed into the second cache.
    streamed,  ///< Is contiguous along columns, and read where it lies.
  };

  /// `rows` is how many will be multiplied.
  Panels(const MatmulKernels& kernels, Source source, Lines right, int64_t depth, int64_t rows,
         bool accumulate);

  /// Spreads the fetching of packed panels that are laid out as these are over tiles whose depths
  /// add up to `total_depth`.
  void prefetch(const std::byte* upcoming, int64_t total_depth);

  /// The caller sets `left`, `left_depth_step` and `result` in this, and then multiplies.
  [[nodiscard]] Strip& tile() { return strip_; }
  void multiply(int rows, std::span<const DepthRun> runs);

 private:
  /// Whole panels, or the partial one after them.
  struct Part {
    MicrokernelShape::Kind kind = MicrokernelShape::Kind::outer;
    const std::byte* data = nullptr;
    int64_t panel_step = 0;
    int64_t depth_step = 0;
  };

  void widen_packed(Lines right, int64_t panel_step);
  void run(const Part& part, MicrokernelShape shape, int64_t first_panel, int64_t tiles);

  const MatmulKernels& kernels_;
  int64_t depth_;
  int64_t whole_panels_;
  int64_t edge_columns_;
  Part body_;
  Part edge_;
  std::uintptr_t upcoming_ = 0;
  Strip strip_;
};

}  // namespace frit::runtime::matmuls
