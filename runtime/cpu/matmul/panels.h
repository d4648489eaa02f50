#pragma once

#include <span>

#include "runtime/cpu/matmul/packing.h"

namespace frit::runtime::matmuls {

/// Rows of sums in memory.
struct Sums {
  std::byte* data = nullptr;
  int64_t step = 0;

  [[nodiscard]] std::byte* row(int64_t index) const { return data + index * step; }
};

struct RowPointers {
  const std::byte* left = nullptr;
  std::byte* sums = nullptr;
};

/// Points a microkernel at one tile of rows.
void aim(MicrokernelArguments& arguments, Lines left, Sums sums);

/// Some columns of the right operand over one K block, in the form that the outer kernels read.
class Panels {
 public:
  enum class Source : std::uint8_t {
    packed,    ///< Is in panels already.
    unpacked,  ///< Gets packed into L2.
    streamed,  ///< Is contiguous along columns, and read where it lies.
  };

  /// `rows` is how many will be multiplied.
  Panels(const MatmulKernels& kernels, Source source, Lines right, int64_t length, int64_t rows,
         bool accumulate);

  /// From now on, takes these kernels for bounded bytes, and adds `terms` to each row of sums if
  /// there are any.
  void bound(MicrokernelShape::Kind kind, const std::byte* terms);

  /// Spreads the fetching of packed panels that are laid out as these are over tiles whose lengths
  /// add up to `total_length`.
  void prefetch(const std::byte* upcoming, int64_t total_length);

  /// Multiplies up to one tile of rows that may lie anywhere.
  void multiply(std::span<const RowPointers> rows, int64_t left_k_step, std::span<const KRun> runs);
  /// Multiplies evenly spaced tiles, of which `left` is the first. Their sums follow each other.
  void multiply(Lines left, int64_t tiles, int64_t left_tile_step, Sums sums,
                std::span<const KRun> runs);
  /// Multiplies any number of evenly spaced rows.
  void multiply(Lines left, Sums sums, std::span<const KRun> runs);

 private:
  /// Whole panels, or the partial one after them.
  struct Part {
    MicrokernelShape::Kind kind = MicrokernelShape::Kind::outer;
    const std::byte* data = nullptr;
    int64_t panel_step = 0;
    int64_t k_step = 0;
  };

  void widen_packed(Lines right, int64_t panel_step);
  void multiply_tiles(int rows, int64_t tiles, std::span<const KRun> runs);
  void run(const Part& part, MicrokernelShape shape, int64_t first_panel, int64_t tiles);

  const MatmulKernels& kernels_;
  int64_t length_;
  int64_t whole_panels_;
  int64_t edge_columns_;
  Part body_;
  Part edge_;
  const std::byte* terms_ = nullptr;
  std::uintptr_t upcoming_ = 0;
  MicrokernelArguments arguments_;
};

}  // namespace frit::runtime::matmuls
