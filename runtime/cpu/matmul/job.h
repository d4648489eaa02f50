#pragma once

#include <optional>
#include <vector>

#include "runtime/cpu/matmul/block.h"
#include "runtime/cpu/matmul/matmul.h"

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

/// Where a piece's sums go, and what happens to them there.
class Outlet {
 public:
  /// Rows of sums are kept until they are finished. `kept_rows` is the most there are at a time.
  Outlet(const MatmulCall& call, const Piece& piece, int64_t total_rows, int64_t kept_rows);

  [[nodiscard]] Sums sums() const { return sums_; }
  /// Runs the epilogue, if there is one, on rows of the piece.
  void finish(Sums sums, int64_t first, int64_t count);

 private:
  const Piece& piece_;
  std::optional<EpilogueCall> epilogue_;
  int64_t element_;
  int64_t total_rows_;
  Sums sums_;
};

/// How the depth of a matmul is cut into layers, which settles the order of every sum.
struct Layers {
  int64_t depth = 0;
  int64_t count = 1;

  Layers(int64_t whole, int64_t deepest);
  [[nodiscard]] int64_t start(int64_t index) const { return start_of(index, count, depth); }

  /// What to prefetch during a layer of packed columns.
  [[nodiscard]] const std::byte* upcoming(const Piece& piece, int64_t index) const {
    return index + 1 < count ? piece.right.from_depth(start(index + 1)).data : piece.upcoming;
  }
};

/// Multiplies pieces of a plain matmul, in the way that suits its sizes and strides.
class Multiplier {
 public:
  /// The choices follow from the whole matmul alone, so that every piece sums in one order.
  Multiplier(const MatmulCall& call, Lines left, Lines right);

  /// Whether the right factor is read once, where it lies.
  [[nodiscard]] bool is_thin() const { return takes_dots_ || source_ == Panels::Source::streamed; }
  /// The most columns whose layer fits the cache.
  [[nodiscard]] int64_t widest_block() const;

  void operator()(const Piece& piece, int64_t total_rows) const;

 private:
  [[nodiscard]] bool suits_dots(Lines left, Lines right) const;
  [[nodiscard]] Panels::Source source_for(Lines left, Lines right) const;
  [[nodiscard]] int64_t deepest_layer(Lines left, Lines right) const;
  /// Whether each tile is finished before the next starts, which can then reuse its sums.
  [[nodiscard]] bool keeps_one_tile() const;
  void multiply_by_tiles(const Piece& piece, int64_t layer, Outlet& outlet) const;
  void multiply_by_dots(Lines left, Lines right, int64_t depth, Sums sums, bool accumulate) const;

  const MatmulCall& call_;
  const Tiling& tiling_;
  bool finishes_rows_;
  bool takes_dots_;
  Panels::Source source_;
  Layers layers_;
};

/// Multiplies pieces of a convolution, reading each window where it lies in the images.
class Convolver {
 public:
  explicit Convolver(const MatmulCall& call);

  /// Bytes from the channels of one group to those of the next.
  [[nodiscard]] int64_t group_step() const { return channels_ * channel_step_; }

  void operator()(const Piece& piece, int64_t total_rows) const;

 private:
  /// The taps of a window along one axis that fall inside the image.
  struct Reach {
    int64_t first = 0;
    int64_t count = 0;
    bool operator==(const Reach&) const = default;
  };
  struct Place {
    /// Its number among the axis's reaches.
    int64_t reach = 0;
    /// Bytes to what the first tap sees.
    int64_t offset = 0;
  };
  struct Axis {
    std::vector<Reach> reaches;
    std::vector<Place> places;
    int64_t taps = 1;
    /// From one tap of a reach to the next: in taps, and in bytes of the image.
    int64_t tap_step = 1;
    int64_t image_step = 0;
  };
  struct Pixel;
  struct Cohort;

  static Axis plan_axis(const Slide& slide, bool is_transposed, int64_t step);
  void list_pixels(const Piece& piece, std::vector<Pixel>& pixels) const;
  void list_runs(int64_t pattern, std::vector<DepthRun>& runs) const;
  void add_padding_terms(const Piece& piece, std::span<const Pixel> pixels,
                         std::span<const DepthRun> runs, Sums sums) const;
  [[nodiscard]] bool has_padding_terms(const Piece& piece) const;
  [[nodiscard]] bool is_spoiled(int64_t tap, int64_t column) const;

  const MatmulCall& call_;
  std::vector<Axis> axes_;
  int64_t taps_ = 1;
  int64_t channels_ = 0;
  int64_t channel_step_;
  Layers layers_;
};

/// The most depth of packed panels in a layer. Two layers must fit in the second cache.
int64_t deepest_packed_layer(const Tiling& tiling);

}  // namespace frit::runtime::matmuls
