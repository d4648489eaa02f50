#pragma once

#include <frit/dtype.h>

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "ir/base/target.h"
#include "runtime/core/lazy_kernels.h"

namespace frit::runtime {

/// Which microkernel is wanted.
struct MicrokernelShape {
  enum class Kind : std::uint8_t {
    /// Sums outer products in a tile of `rows` by `width` vectors of each of `panels` panels. They
    /// are contiguous along columns, and are read in whole vectors.
    outer,
    /// The same, from panels that are still in the right factor's half dtype.
    widening_outer,
    /// Takes `rows` by `width` dot products. Both factors are contiguous along depth, and a vector
    /// deep or more.
    inner,
    /// Packs `width` vectors of each panel, from a source that is contiguous along columns.
    copy,
    /// Packs panels from a source that is contiguous along depth, and four elements deep or more.
    transpose,
  };

  static constexpr int most_rows = 6;
  static constexpr int most_width = 4;
  static constexpr int most_panels = 4;
  static constexpr int count = 5 * most_rows * most_width * 3 * 2;

  Kind kind = Kind::outer;
  int rows = 1;
  int width = 1;
  /// The last vector is partial: along depth for `inner`, and along columns for the others.
  bool ragged = false;
  /// 1, 2 or 4.
  int panels = 1;

  [[nodiscard]] int number() const {
    const int tile = (static_cast<int>(kind) * most_rows + rows - 1) * most_width + width - 1;
    return (tile * 3 + std::countr_zero(static_cast<unsigned>(panels))) * 2 + (ragged ? 1 : 0);
  }
};

/// A stretch of depth along which a tile's left rows advance evenly. A convolution has several.
struct DepthRun {
  /// Bytes from each row's own start.
  std::int64_t left_offset = 0;
  /// Its place in the depth of the panels.
  std::int64_t first = 0;
  std::int64_t depth = 0;
};

/// What a microkernel works on: a few rows of the left factor against a run of panels, which are
/// groups of adjacent columns of the right one. Steps are in bytes; counts are at least 1.
struct Strip {
  /// The outer kernels take this many steps of depth at a time, and prefetch once.
  static constexpr int unroll = 4;

  std::array<const std::byte*, MicrokernelShape::most_rows> left{};
  std::int64_t left_depth_step = 0;
  const std::byte* right = nullptr;
  std::int64_t right_panel_step = 0;
  /// Along whichever of depth and columns the kernel does not take to be contiguous.
  std::int64_t right_step = 0;
  /// The packing kernels write panels from the first, `packed_panel_step` apart.
  std::array<std::byte*, MicrokernelShape::most_rows> result{};
  std::int64_t packed_panel_step = 0;
  /// For the outer kernels, in place of `depth`. There may be none.
  const DepthRun* runs = nullptr;
  std::int64_t run_count = 0;
  std::int64_t depth = 0;
  std::int64_t panels = 0;
  /// In one panel.
  std::int64_t columns = 0;
  /// Non-zero to add to the result instead of replacing it.
  std::int64_t accumulate = 0;
  /// Memory to prefetch along the way, which need not be valid. For the outer kernels it is in
  /// panels, and moves on by `upcoming_step` with each prefetch.
  std::uintptr_t upcoming = 0;
  std::int64_t upcoming_panel_step = 0;
  std::int64_t upcoming_step = 0;
};

using Microkernel = void (*)(const Strip* strip);

/// The sizes of register tiles. A packed panel is `depth` rows of `panel_columns` elements.
struct Tiling {
  /// Sums are in f64 if the right factor is, and otherwise in f32, as is the left factor.
  Tiling(DType right, ir::Target target)
      : right_dtype(right),
        right_bytes(static_cast<int>(size_of(right))),
        element_bytes(right == DType::f64 ? 8 : 4),
        lanes(target.vector_bytes / element_bytes),
        panel_columns(target.panel_columns(element_bytes)),
        inner_rows(target.vector_registers() * 3 / 4 / inner_columns) {}

  [[nodiscard]] int panel_bytes() const { return panel_columns * element_bytes; }
  [[nodiscard]] bool widens() const { return right_bytes < element_bytes; }

  // Sums take three quarters of the registers, and operands the rest.
  static constexpr int outer_rows = MicrokernelShape::most_rows;
  static constexpr int inner_columns = 4;
  DType right_dtype;
  int right_bytes;
  int element_bytes;
  int lanes;
  int panel_columns;
  int inner_rows;
};

/// The microkernels for one dtype of the right factor.
struct MatmulKernels : LazyKernels<MicrokernelShape, Microkernel> {
  MatmulKernels(Tiling sizes, Generator generator)
      : LazyKernels(std::move(generator)), tiling(sizes) {}

  Tiling tiling;
};

}  // namespace frit::runtime
