#pragma once

#include <optional>
#include <vector>

#include "runtime/cpu/matmul/bounded_bytes.h"
#include "runtime/cpu/matmul/matmul.h"
#include "runtime/cpu/matmul/panels.h"

namespace frit::runtime::matmuls {

/// The part of a matmul that a thread does at a time: some rows of one matrix of the batch,
/// against some columns of one group.
struct Piece {
  /// Rows count through the whole batch.
  int64_t row = 0;
  int64_t rows = 0;
  int64_t column = 0;
  /// A convolution has only the data, of its group's first channel.
  Lines left;
  Lines right;
  /// The packed columns that this thread is likely to need next, or null.
  const std::byte* upcoming = nullptr;
};

/// Where part `index` starts when `extent` is cut into `parts` nearly equal ones.
inline int64_t start_of(int64_t index, int64_t parts, int64_t extent) {
  return extent / parts * index + std::min(index, extent % parts);
}

/// Runs the prologue for columns [first, end) of a piece, and returns them. They stay valid until
/// this thread's next prologue. Without a prologue, they are simply those of the piece.
Lines right_columns(const MatmulCall& call, const Piece& piece, int64_t first, int64_t end);

/// The memory in which a piece's sums are accumulated: the result, or a tile for the epilogue.
class Accumulators {
 public:
  /// Rows of sums are kept until they are finished. `kept_rows` is the most there are at a time.
  Accumulators(const MatmulCall& call, const Piece& piece, int64_t total_rows, int64_t kept_rows);

  [[nodiscard]] Sums sums() const { return sums_; }
  /// Runs the epilogue, if there is one, on rows of the piece.
  void finish(Sums sums, int64_t first, int64_t count);

 private:
  const Piece& piece_;
  std::optional<EpilogueCall> epilogue_;
  int64_t word_;
  int64_t total_rows_;
  Sums sums_;
};

/// How the steps along K are cut into blocks, which settles the order of every sum.
struct KBlocks {
  int64_t length = 0;
  int64_t count = 1;
  /// The length, and the start of each block, are multiples of this.
  int64_t unit = 1;

  KBlocks(int64_t whole, int64_t longest);
  /// Of a call's whole K.
  KBlocks(const MatmulCall& call, int64_t longest);
  [[nodiscard]] int64_t start(int64_t index) const {
    return start_of(index, count, length / unit) * unit;
  }

  /// What to prefetch during a K block of packed columns.
  [[nodiscard]] const std::byte* upcoming(const Piece& piece, int64_t index) const {
    return index + 1 < count ? piece.right.from_k(start(index + 1)).data : piece.upcoming;
  }
};

/// Multiplies pieces of a plain matmul, in the way that suits its sizes and strides.
class Multiplier {
 public:
  /// The choices follow from the whole matmul alone, so that every piece sums in one order.
  Multiplier(const MatmulCall& call, Lines left, Lines right);

  /// Whether the right operand is read once, where it lies.
  [[nodiscard]] bool is_thin() const { return takes_dots_ || source_ == Panels::Source::streamed; }
  /// Whether the microkernels read quantised columns, in place of what the prologue would make.
  [[nodiscard]] bool unpacks_in_registers() const { return unpacks_in_registers_; }
  /// The most columns whose K block fits in L2.
  [[nodiscard]] int64_t widest_block() const;

  void operator()(const Piece& piece, int64_t total_rows) const;

 private:
  [[nodiscard]] bool suits_dots(Lines left, Lines right) const;
  [[nodiscard]] Panels::Source source_for(Lines left, Lines right) const;
  [[nodiscard]] int64_t longest_k_block(Lines left, Lines right) const;
  /// The rows that are multiplied and then finished together, while their sums are in L1.
  [[nodiscard]] int64_t band_rows(const Piece& piece) const;
  /// Whether each band is finished before the next starts, which can then reuse its sums.
  [[nodiscard]] bool reuses_sums() const;
  void multiply_last_step(const Piece& piece, Sums sums) const;
  void multiply_by_tiles(const Piece& piece, int64_t block, Accumulators& accumulators) const;
  void multiply_by_dots(const Piece& piece, Sums sums) const;
  void add_dots(Lines left, Lines right, int64_t length, Sums sums, bool accumulate) const;

  const MatmulCall& call_;
  const Tiling& tiling_;
  /// The elements at the end of K that do not fill a step.
  int spare_elements_;
  bool finishes_rows_;
  bool unpacks_in_registers_;
  bool takes_dots_;
  Panels::Source source_;
  KBlocks k_blocks_;
};

/// Multiplies pieces of a convolution, reading each window where it lies in the images.
class Convolver {
 public:
  explicit Convolver(const MatmulCall& call);

  /// Bytes from the channels of one group to those of the next.
  [[nodiscard]] int64_t group_step() const { return channels_ * channel_step_; }

  void operator()(const Piece& piece, int64_t total_rows) const;
  /// Writes the piece's sums, and runs no epilogue.
  void accumulate(const Piece& piece, Sums sums) const;

 private:
  /// The taps of a window along one axis that fall inside the image.
  struct ValidTaps {
    int64_t first = 0;
    int64_t count = 0;
    bool operator==(const ValidTaps&) const = default;
  };
  struct Position {
    /// The number of its valid taps among the axis's.
    int64_t valid = 0;
    /// Bytes to what the first tap sees.
    int64_t offset = 0;
    /// How many outputs from this one on have the same valid taps, and evenly spaced windows.
    int64_t alike = 1;
  };
  struct Axis {
    std::vector<ValidTaps> valid_taps;
    std::vector<Position> outputs;
    int64_t taps = 1;
    /// From one valid tap to the next: in taps, and in bytes of the image.
    int64_t tap_step = 1;
    int64_t image_step = 0;
    /// Bytes from the window of one output to that of the next, where the two are alike.
    int64_t output_step = 0;
  };
  struct Stretch;
  struct BorderClass;

  static Axis plan_axis(const Slide& slide, bool is_transposed, int64_t step);
  void list_stretches(const Piece& piece, std::vector<Stretch>& stretches) const;
  void multiply(Panels& panels, std::span<const Stretch> stretches, std::span<const KRun> runs,
                Sums sums) const;
  void multiply_bounded(Panels& panels, Lines right, std::span<const Stretch> stretches,
                        std::span<const KRun> runs, Sums sums) const;
  void list_runs(int64_t pattern, std::vector<KRun>& runs) const;
  [[nodiscard]] Panels panels_of(const Piece& piece, int64_t block) const;
  void sum_padding_terms(Panels& panels, int64_t length, Sums terms) const;
  [[nodiscard]] bool has_nan(Lines terms, int64_t columns) const;
  void add_padding_terms(Lines terms, int64_t columns, std::span<const Stretch> stretches,
                         std::span<const KRun> runs, Sums sums) const;

  const MatmulCall& call_;
  std::vector<Axis> axes_;
  int64_t taps_ = 1;
  /// The steps of one tap.
  int64_t channels_ = 0;
  int64_t channel_step_;
  /// Whether the call itself must find what the taps in the padding add.
  bool sums_padding_terms_ = false;
  /// These cut the K of packed filters. Of any others they cut the channels, and hold every tap.
  KBlocks k_blocks_;
};

/// The most steps of packed panels in a K block. Two such blocks must fit in L2.
int64_t longest_packed_k_block(const Tiling& tiling);

}  // namespace frit::runtime::matmuls
