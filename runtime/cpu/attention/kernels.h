#pragma once

#include <cstddef>
#include <cstdint>

#include "ir/base/target.h"
#include "runtime/core/lazy_kernels.h"

// The microkernels of attention. They hold queries along the lanes of their vectors, a few vectors
// to a *panel*, so a softmax over keys needs no reduction across lanes, and keys and values are
// read one element at a time, by any strides. Steps are in bytes.
namespace frit::runtime {

struct AttentionKernelShape {
  enum class Kind : std::uint8_t {
    products,   ///< Takes ProductTiles.
    dots,       ///< Takes KeyDots.
    softmax,    ///< Takes ScoreBlock.
    gradients,  ///< Takes ScoreBlock.
    gather,     ///< Takes Transposition.
    scatter,    ///< Takes Transposition.
    copy,       ///< Takes RowCopy.
  };
  /// Those of different kinds may share a bit.
  enum Flag : std::uint8_t {
    /// All lanes belong to one query.
    single = 1,
    has_bias = 2,
    has_gate = 4,
    /// The left factor's step between rows, or along depth, is one element.
    adjacent_rows = 2,
    adjacent_depth = 4,
    /// The source holds bools, which become 0 if true and -inf if false.
    boolean = 2,
    /// Rows end in a partial vector.
    ragged = 2,
  };
  static constexpr int most_rows = 6;
  static constexpr int most_width = 8;
  static constexpr int flag_sets = 8;
  /// Only products have more than one row.
  static constexpr int count = (static_cast<int>(Kind::copy) + most_rows) * most_width * flag_sets;

  Kind kind = Kind::products;
  int rows = 1;
  /// In vectors.
  int width = 1;
  unsigned flags = 0;

  [[nodiscard]] bool is(Flag flag) const { return (flags & flag) != 0; }
  [[nodiscard]] int number() const {
    const int family = static_cast<int>(kind) + most_rows - rows;
    return (family * most_width + width - 1) * flag_sets + static_cast<int>(flags);
  }
};

/// result = left * right + result * kept, in `tiles` tiles of the kernel's rows and width.
struct ProductTiles {
  const std::byte* left = nullptr;
  std::int64_t left_row_step = 0;
  std::int64_t left_depth_step = 0;
  const void* right = nullptr;
  std::int64_t right_step = 0;
  void* result = nullptr;
  std::int64_t result_step = 0;
  /// A factor for each column, or one vector for all if `single`. If null, the result is not read.
  const void* kept = nullptr;
  std::int64_t depth = 0;
  std::int64_t tiles = 0;
};

/// One query's dot product with each of some keys. The scores are padded to 16 bytes.
struct KeyDots {
  const std::byte* query = nullptr;
  const std::byte* keys = nullptr;
  std::int64_t key_step = 0;
  std::int64_t count = 0;
  /// In vectors.
  std::int64_t width = 0;
  void* scores = nullptr;
};

/// A row of dot products for each of `count` keys, which become weights in place. The masks and the
/// gradients are laid out alike.
struct ScoreBlock {
  void* scores = nullptr;
  std::int64_t step = 0;
  std::int64_t count = 0;
  double scale = 1;
  const void* bias = nullptr;
  /// Where this is not 0, the score is `fill`.
  const void* gate = nullptr;
  double fill = 0;
  /// From row `unlimited` on, a score is -inf if its row's number is above its lane's limit.
  std::int64_t unlimited = 0;
  const void* limits = nullptr;

  /// For `softmax`: the running maximum and sum of weights, which it updates, and by what it has
  /// multiplied the earlier weights.
  void* peaks = nullptr;
  void* totals = nullptr;
  void* kept = nullptr;

  /// For `gradients`: those of the weights, which become those of the dot products. A query's
  /// centre is the mean of the former under its weights.
  void* gradients = nullptr;
  const void* log_totals = nullptr;
  const void* centres = nullptr;
};

/// Between contiguous rows, one for each lane, and a packed form with a line for each column.
/// `gather` takes 16 bytes' worth of columns or more, and `scatter` a vector's.
struct Transposition {
  std::byte* const* rows = nullptr;
  /// To the first column, from the start of each row.
  std::int64_t offset = 0;
  std::int64_t columns = 0;
  std::int64_t vectors = 0;
  void* packed = nullptr;
  std::int64_t step = 0;
  /// What `scatter` multiplies each row by.
  const void* factors = nullptr;
};

/// Copies contiguous rows, and pads each with zeros to whole vectors.
struct RowCopy {
  const std::byte* source = nullptr;
  std::int64_t source_step = 0;
  void* target = nullptr;
  std::int64_t target_step = 0;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  /// Set by the kernel.
  std::int64_t is_finite = 0;
};

/// Those of one dtype.
struct AttentionKernels {
  using Table = LazyKernels<AttentionKernelShape, void (*)(void* arguments)>;

  int element_bytes;
  ir::Target target;
  Table table;
};

}  // namespace frit::runtime
