#pragma once

// The interface between the matmul drivers and the microkernels that are generated for them.
//
// A microkernel advances along K in *steps*. With fused multiply-adds a step is one element. A
// dot-product instruction takes a 32-bit word of each operand, so its step is two bf16 or four
// bytes. Everything that is counted along K below is in steps, which lets one driver serve all.

#include <frit/dtype.h>

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "ir/base/byte_products.h"
#include "ir/base/target.h"
#include "runtime/core/lazy_kernels.h"

namespace frit::runtime {

/// Which microkernel is wanted.
struct MicrokernelShape {
  enum class Kind : std::uint8_t {
    /// Sums outer products in a tile of `rows` by `width` vectors of each of `panels` packed
    /// panels, which it reads in whole vectors.
    outer,
    /// The same, from a right operand that is contiguous along N but has yet to be converted:
    /// halves
    /// are widened, or the elements of a step are interleaved, in registers.
    converting_outer,
    /// The same as `outer`, for bytes of which each pair, or each pair of two steps together, sums
    /// to at most 255. See bounded_bytes.h.
    bounded_pairs,
    bounded_fours,
    /// These two make such bytes, and take a ByteSplit.
    split_pairs,
    split_fours,
    /// Takes ExcessRows, for `width` vectors of each of `panels` panels.
    excess,
    /// Takes `rows` by `width` dot products. Both operands are contiguous along K, and at least a
    /// vector long.
    inner,
    /// Packs `width` vectors of each panel, from a source that is contiguous along N.
    copy,
    /// Packs panels from a source that is contiguous along K, and at least four steps long.
    transpose,
    /// These two take a WinogradTile.
    winograd_input,
    winograd_output,
    /// These take a QuantizedTile, and `rows` by `width` dot products in each of its panels. The
    /// first reads signed bytes that have no zero point.
    signed_byte_dots,
    byte_dots,
    nibble_dots,
  };

  static constexpr int most_rows = 6;
  static constexpr int most_width = 4;
  static constexpr int most_panels = 4;
  static constexpr int count = 15 * most_rows * most_width * 3 * 2;

  Kind kind = Kind::outer;
  int rows = 1;
  int width = 1;
  /// The last vector is partial: along K for `inner`, and along N for the others.
  bool ragged = false;
  /// 1, 2 or 4.
  int panels = 1;

  [[nodiscard]] int number() const {
    const int tile = (static_cast<int>(kind) * most_rows + rows - 1) * most_width + width - 1;
    return (tile * 3 + std::countr_zero(static_cast<unsigned>(panels))) * 2 + (ragged ? 1 : 0);
  }
};

inline bool is_bounded(MicrokernelShape::Kind kind) {
  using enum MicrokernelShape::Kind;
  return kind == bounded_pairs || kind == bounded_fours;
}

/// A stretch of K along which a tile's left rows advance evenly. A convolution has several.
struct KRun {
  /// Bytes from each row's own start.
  std::int64_t left_offset = 0;
  /// The step of the panels at which it starts.
  std::int64_t first = 0;
  std::int64_t length = 0;
};

/// What a microkernel works on: a few rows of the left operand against a run of panels, which are
/// groups of adjacent columns of the right one. Distances are in bytes; counts are at least 1.
struct MicrokernelArguments {
  /// The outer kernels take this many steps at a time, and prefetch once.
  static constexpr int unroll = 4;

  std::array<const std::byte*, MicrokernelShape::most_rows> left{};
  std::int64_t left_k_step = 0;
  const std::byte* right = nullptr;
  std::int64_t right_panel_step = 0;
  /// Along whichever of K and N the kernel does not take to be contiguous.
  std::int64_t right_step = 0;
  /// The packing kernels write panels from the first, `packed_panel_step` apart.
  std::array<std::byte*, MicrokernelShape::most_rows> result{};
  std::int64_t packed_panel_step = 0;
  /// The outer kernels do so many tiles of rows, each these distances after the one before.
  std::int64_t row_tiles = 1;
  std::int64_t left_tile_step = 0;
  std::int64_t result_tile_step = 0;
  /// The outer kernels take these in place of `length`. There may be none.
  const KRun* runs = nullptr;
  std::int64_t run_count = 0;
  /// The steps along K.
  std::int64_t length = 0;
  std::int64_t panels = 0;
  /// The columns of one panel.
  std::int64_t columns = 0;
  /// Non-zero to add to the result instead of replacing it.
  std::int64_t accumulate = 0;
  /// Memory to prefetch along the way, which need not be valid. For the outer kernels it is in
  /// panels, and moves on by `upcoming_step` with each prefetch.
  std::uintptr_t upcoming = 0;
  std::int64_t upcoming_panel_step = 0;
  std::int64_t upcoming_step = 0;
  std::int64_t upcoming_tile_step = 0;
  /// Null, or a row from which the kernels for bounded bytes start each row of sums.
  const std::byte* terms = nullptr;
};

/// One tile of Winograd's convolution, for some whole vectors of f32 or i16 channels. The input
/// kernel turns the pixels of a 4 x 4 patch into as many points. The output kernel turns points
/// into 2 x 2 outputs.
struct WinogradTile {
  static constexpr int points = 16;

  std::array<const std::byte*, points> patch;
  std::array<std::byte*, 4> outputs;
  std::byte* transformed = nullptr;
  std::int64_t point_step = 0;
  std::int64_t vectors = 0;
  /// For f32, the input kernel adds the patch's squares to the first of these two, and raises the
  /// second to the largest sum for one channel.
  float* energy = nullptr;
};

/// Says which bytes of one line have an excess: they are not the floor plus their bounded byte.
struct ExcessLine {
  static constexpr int bytes = 64;

  std::uint64_t mask;
  /// How many bytes before the line have one.
  std::int64_t rank;
};

/// Takes the floor off some lines of bytes, and cuts them down to bounded bytes.
struct ByteSplit {
  const std::byte* source = nullptr;
  std::byte* bounded = nullptr;
  /// Each gets its mask, and in place of its rank, how many bits that has.
  ExcessLine* lines = nullptr;
  std::int64_t count = 0;
  std::int64_t floor = 0;
};

/// What the floor and a bounded byte leave of one byte.
struct Excess {
  /// The number of the byte's word, modulo 2^32.
  std::uint32_t step;
  /// A word that is 1 in that byte.
  std::uint32_t selector;
  /// The excess, twice.
  std::array<std::int16_t, 2> factors;
};

/// Adds the excess of one run of some evenly spaced rows, times packed panels, to the rows' sums.
struct ExcessRows {
  const ExcessLine* lines = nullptr;
  const Excess* excess = nullptr;
  /// Bytes from the start of the left operand to the first row's run.
  std::int64_t start = 0;
  std::int64_t run_bytes = 0;
  std::int64_t row_step = 0;
  std::int64_t rows = 0;
  /// The run's first step.
  const std::byte* right = nullptr;
  std::int64_t right_panel_step = 0;
  std::byte* sums = nullptr;
  std::int64_t sum_step = 0;
  /// The columns of one panel.
  std::int64_t columns = 0;
};

/// A few rows of f32, against panels of ir::QuantizedColumns. Distances are in bytes.
struct QuantizedTile {
  /// The codes of a column that a kernel takes at a time.
  static constexpr int step = 32;

  /// How many neighbouring nibbles one lane unpacks. The left rows must be dealt out to match: of
  /// each `lanes` times so many elements, element `i` lies in vector `i % nibbles_in_lane`.
  static constexpr int nibbles_in_lane(int lanes) { return lanes <= 8 ? 4 : 2; }

  const std::byte* left = nullptr;
  std::int64_t left_step = 0;
  const std::byte* codes = nullptr;
  std::int64_t code_step = 0;
  const std::byte* scales = nullptr;
  std::int64_t scale_step = 0;
  std::int64_t flipped_bits = 0;
  std::int64_t zero = 0;
  /// A column has a scale for each group.
  std::int64_t groups = 0;
  std::int64_t steps_in_group = 0;
  std::int64_t panels = 0;
  std::byte* sums = nullptr;
  std::int64_t sum_step = 0;
  /// Four floats, to which the kernel adds all its sums. They stay finite only if the sums are.
  float* checksums = nullptr;
};

using Microkernel = void (*)(const void* arguments);

/// The operands' dtypes and the sizes of register tiles. These pairs of dtypes have kernels:
///
///     left   right           sums  instruction
///     f64    f64             f64   fused multiply-add
///     f32    f32, f16, bf16  f32   fused multiply-add
///     bf16   bf16            f32   dot product of pairs
///     i16    i16             i32   dot product of pairs
///     u8     i8              i32   dot product of four bytes
///
/// A packed panel has a row of `panel_columns` words for each step. A word is as large as a sum.
struct Tiling {
  Tiling(DType left, DType right, const ir::Target& target)
      : left_dtype(left),
        right_dtype(right),
        left_bytes(static_cast<int>(size_of(left))),
        right_bytes(static_cast<int>(size_of(right))),
        word_bytes(left == DType::f64 ? 8 : 4),
        step_elements(word_bytes / left_bytes),
        lanes(target.vector_bytes / word_bytes),
        panel_columns(target.panel_columns(word_bytes)),
        inner_rows(target.vector_registers() * 3 / 4 / inner_columns),
        l1_bytes(target.l1_bytes),
        l2_bytes(target.l2_bytes),
        bounds_bytes(left == DType::u8 && ir::saturates_byte_products(target)) {}

  [[nodiscard]] int panel_bytes() const { return panel_columns * word_bytes; }
  /// The bytes of one step of one column of the right operand.
  [[nodiscard]] int right_step_bytes() const { return right_bytes * step_elements; }
  [[nodiscard]] bool widens() const { return right_step_bytes() < word_bytes; }
  [[nodiscard]] bool interleaves() const { return step_elements > 1; }

  /// The most rows in a tile of quantised dot products, which also needs registers to unpack in.
  [[nodiscard]] int quantized_rows() const { return inner_rows * 2 / 3; }

  /// The shape that covers one panel of so many columns.
  [[nodiscard]] MicrokernelShape shape(MicrokernelShape::Kind kind, int rows,
                                       std::int64_t columns) const {
    return {kind, rows, static_cast<int>((columns + lanes - 1) / lanes), columns % lanes != 0};
  }
  /// A tile of few rows takes several panels at once, to have enough sums in flight.
  static int panels_at_once(MicrokernelShape::Kind kind, int rows) {
    // Bounded bytes need the registers, and an integer sum is ready for the next at once.
    return is_bounded(kind) ? 1 : static_cast<int>(std::bit_floor<unsigned>(outer_rows / rows));
  }

  // Sums take three quarters of the registers, and operands the rest.
  static constexpr int outer_rows = MicrokernelShape::most_rows;
  static constexpr int inner_columns = 4;
  DType left_dtype;
  DType right_dtype;
  int left_bytes;
  int right_bytes;
  int word_bytes;
  int step_elements;
  int lanes;
  int panel_columns;
  int inner_rows;
  std::int64_t l1_bytes;
  std::int64_t l2_bytes;
  /// Whether the kernels for bounded bytes are the faster ones.
  bool bounds_bytes;
};

/// The microkernels for one pair of dtypes.
struct MatmulKernels : LazyKernels<MicrokernelShape, Microkernel> {
  MatmulKernels(Tiling sizes, Generator generator)
      : LazyKernels(std::move(generator)), tiling(sizes) {}

  Tiling tiling;
};

}  // namespace frit::runtime
