#pragma once

#include <frit/dtype.h>

#include <cstddef>
#include <cstdint>

#include "ir/base/target.h"
#include "runtime/core/lazy_kernels.h"

// The microkernels of attention. They hold queries along the lanes of their vectors, a few vectors
// to a *panel*, so a softmax over keys needs no reduction across lanes, and keys and values are
// read one element at a time, by any strides. Steps are in bytes.
//
// They compute in *reals*, which are f32 or f64. With dot-product instructions, the operands of
// each matmul are instead *pairs*: 32-bit words with two bf16 that follow each other along K.
namespace frit::runtime {

struct AttentionKernelShape {
  enum class Kind : std::uint8_t {
    matmul,      ///< Takes MatmulTiles.
    dots,        ///< Takes KeyDots.
    softmax,     ///< Takes ScoreBlock.
    gradients,   ///< Takes ScoreBlock.
    gather,      ///< Takes Transposition.
    scatter,     ///< Takes Transposition.
    copy,        ///< Takes RowCopy.
    interleave,  ///< Takes RowCopy, and makes a row of pairs from each two rows of bf16.
    narrow,      ///< Takes RowCopy, and rounds reals to halves.
  };
  /// Those of different kinds may share a bit.
  enum Flag : std::uint8_t {
    /// The caller's tensor holds halves, which are converted in registers. In a matmul, that tensor
    /// is the right operand.
    halves = 1,
    /// The kernel reads or makes pairs.
    pairs = 8,
    /// In `dots`, only the keys are halves.
    real_queries = 2,
    /// All lanes belong to one query.
    single = 1,
    has_bias = 2,
    has_gate = 4,
    /// The left operand's step along M, or along K, is one word.
    adjacent_m = 2,
    adjacent_k = 4,
    /// The right operand comes from memory, so the matmul prefetches.
    streams = 16,
    /// The source holds bools, which become 0 if true and -inf if false.
    boolean = 2,
    /// Rows end in a partial vector.
    ragged = 2,
  };
  static constexpr int most_rows = 6;
  static constexpr int most_width = 4;
  static constexpr int flag_sets = 32;
  /// Only matmuls have more than one row.
  static constexpr int count =
      (static_cast<int>(Kind::narrow) + most_rows) * most_width * flag_sets;

  Kind kind = Kind::matmul;
  int rows = 1;
  /// In vectors, or in queries for `dots`.
  int width = 1;
  unsigned flags = 0;

  [[nodiscard]] bool is(Flag flag) const { return (flags & flag) != 0; }
  [[nodiscard]] int number() const {
    const int family = static_cast<int>(kind) + most_rows - rows;
    return (family * most_width + width - 1) * flag_sets + static_cast<int>(flags);
  }
};

/// result = left * right + result * kept, in `tiles` tiles of the kernel's rows and width.
struct MatmulTiles {
  const std::byte* left = nullptr;
  std::int64_t left_m_step = 0;
  std::int64_t left_k_step = 0;
  const void* right = nullptr;
  std::int64_t right_step = 0;
  void* result = nullptr;
  std::int64_t result_step = 0;
  /// A factor for each column. If null, the result is not read.
  const void* kept = nullptr;
  /// In words.
  std::int64_t k = 0;
  std::int64_t tiles = 0;
  /// From each part of the right operand to what `streams` prefetches, which need not be valid.
  std::int64_t prefetch_offset = 0;
};

/// A line for each of a few queries, with its dot products with some keys, padded to 16 bytes.
struct KeyDots {
  std::byte* const* queries = nullptr;
  const std::byte* keys = nullptr;
  std::int64_t key_step = 0;
  std::int64_t count = 0;
  /// In vectors.
  std::int64_t width = 0;
  void* scores = nullptr;
  std::int64_t scores_step = 0;
  /// From each part of the keys to what is prefetched, which need not be valid.
  std::int64_t prefetch_offset = 0;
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
  /// With `pairs`, row r gets the weights of keys 2r and 2r + 1, and this is their running sum.
  void* rounded_totals = nullptr;

  /// For `gradients`: those of the weights, which become those of the dot products. A query's
  /// centre is the mean of the former under its weights.
  void* gradients = nullptr;
  const void* log_totals = nullptr;
  const void* centres = nullptr;
  /// With `pairs`, the results go here instead: rows of bf16, in which neighbouring queries make a
  /// pair, and the gradients again, with a row for each pair of keys.
  void* narrow_weights = nullptr;
  void* narrow_gradients = nullptr;
  void* paired_gradients = nullptr;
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

/// Copies contiguous rows. All but `narrow` pad each with zeros to whole vectors.
struct RowCopy {
  const std::byte* source = nullptr;
  std::int64_t source_step = 0;
  void* target = nullptr;
  std::int64_t target_step = 0;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  /// Set by the kernel, unless it is `narrow`.
  std::int64_t is_finite = 0;
};

/// Those of one dtype.
struct AttentionKernels {
  using Table = LazyKernels<AttentionKernelShape, void (*)(void* arguments)>;

  /// That of the keys and values. The queries and the results have it too, or else are reals.
  DType dtype;
  ir::Target target;
  Table table;

  [[nodiscard]] bool uses_pairs(DType of_queries) const {
    return of_queries == DType::bf16 && target.has(ir::Target::Feature::avx512_bf16);
  }
  /// The vectors of a full panel. A tile's accumulators then take three quarters of the registers.
  [[nodiscard]] int panel_vectors() const { return target.vector_registers() / 8; }
};

}  // namespace frit::runtime
