// Multiplies one piece of a plain matmul, by register tiles or by dot products.

#include <cmath>

#include "runtime/core/rounding.h"
#include "runtime/cpu/matmul/drivers.h"
#include "runtime/cpu/matmul/quantized.h"

namespace frit::runtime::matmuls {
namespace {

using Kind = MicrokernelShape::Kind;
using Source = Panels::Source;

// Up to these numbers of rows, packing the right operand costs more than it saves.
constexpr int64_t most_dotted_rows = 32;
constexpr int64_t most_streamed_rows = 12;

/// The bytes of each line in a K block, such that the lines that one tile reads stay in L1.
constexpr int64_t k_block_bytes = 2048;
/// Processors prefetch along only so many rows at once.
constexpr int64_t streamed_block_rows = 12;

/// Both operands are contiguous along K.
void take_dots(const MatmulKernels& kernels, Lines left, Lines right, Sums sums,
               MicrokernelArguments arguments) {
  constexpr int64_t width = Tiling::inner_columns;
  const Tiling& tiling = kernels.tiling;
  // With several tiles of rows, each panel serves them all while it is in L1.
  const int64_t most_panels = left.count <= tiling.inner_rows ? right.count : 1;
  const bool ragged = arguments.length % tiling.lanes != 0;
  arguments.right_panel_step = width * right.step;
  arguments.right_step = right.step;
  for (int64_t column = 0; column < right.count; column += arguments.panels * arguments.columns) {
    const int64_t remaining = right.count - column;
    arguments.columns = std::min(width, remaining);
    arguments.panels = std::clamp<int64_t>(remaining / width, 1, most_panels);
    arguments.right = right.data + column * right.step;
    // Each tile prefetches two columns that are yet to come.
    arguments.upcoming =
        reinterpret_cast<std::uintptr_t>(arguments.right) + arguments.right_panel_step;
    for (int64_t row = 0, tile = 0; row < left.count; ++tile) {
      const int rows = next_tile_rows(left.count - row, tiling.inner_rows);
      aim(arguments, left.part(row, row + rows),
          {sums.row(row) + column * tiling.word_bytes, sums.step});
      kernels[{Kind::inner, rows, static_cast<int>(arguments.columns), ragged}](&arguments);
      arguments.upcoming += tile < 1 ? 2 * right.step : 0;
      row += rows;
    }
  }
}

}  // namespace

int64_t longest_packed_k_block(const Tiling& tiling) {
  return k_block_bytes * 3 / 2 / tiling.word_bytes;
}

// Rounding errors grow with both the length of K blocks and their number.
KBlocks::KBlocks(int64_t whole, int64_t longest)
    : length(whole),
      count(std::max<int64_t>(
          ceil_div(whole, std::max(longest, static_cast<int64_t>(std::sqrt(whole) / 4))), 1)) {}

KBlocks::KBlocks(const MatmulCall& call, int64_t longest)
    : KBlocks(call.k / call.kernels->tiling.step_elements, longest) {
  unit = call.bounded != nullptr ? call.bounded->steps_in_group() : 1;
}

Multiplier::Multiplier(const MatmulCall& call, Lines left, Lines right)
    : call_(call),
      tiling_(call.kernels->tiling),
      spare_elements_(static_cast<int>(call.k % tiling_.step_elements)),
      finishes_rows_(!call.epilogue || call.epilogue->tile_rows == 1),
      unpacks_in_registers_(finishes_rows_ && suits_quantized_dots(call, left.count)),
      takes_dots_(unpacks_in_registers_ || suits_dots(left, right)),
      source_(source_for(left, right)),
      k_blocks_(call, longest_k_block(left, right)) {}

bool Multiplier::suits_dots(Lines left, Lines right) const {
  const bool is_thin = left.count <= most_dotted_rows || 2 * right.count <= tiling_.lanes;
  // Adding up the lanes of each dot product must cost less than the packing that it saves.
  const int64_t least_length = tiling_.lanes * std::min(left.count, right.count);
  return !call_.is_packed && finishes_rows_ && is_thin &&
         right.k_step == tiling_.right_step_bytes() &&
         call_.k / tiling_.step_elements >= least_length;
}

Source Multiplier::source_for(Lines left, Lines right) const {
  if (call_.is_packed) {
    return Source::packed;
  }
  const bool streams = left.count <= most_streamed_rows && right.step == tiling_.right_bytes;
  return streams && finishes_rows_ ? Source::streamed : Source::unpacked;
}

int64_t Multiplier::longest_k_block(Lines left, Lines right) const {
  const int64_t length = k_block_bytes / tiling_.word_bytes;
  // A single tile of rows reads each column once, and long runs suit memory best.
  if (takes_dots_) {
    return left.count <= tiling_.inner_rows ? 8 * length : length * 3 / 2;
  }
  if (source_ == Source::packed) {
    return left.count <= Tiling::outer_rows ? 2 * length : longest_packed_k_block(tiling_);
  }
  const bool is_wide = right.count * tiling_.right_bytes > 8 * cache_line && !call_.prologue;
  return source_ == Source::streamed && is_wide ? streamed_block_rows / tiling_.step_elements
                                                : length;
}

int64_t Multiplier::widest_block() const {
  const int64_t column_bytes = std::max<int64_t>(k_blocks_.start(1), 1) * tiling_.word_bytes;
  return tiling_.l2_bytes / 2 / column_bytes;
}

int64_t Multiplier::band_rows(const Piece& piece) const {
  const int64_t row_bytes =
      (piece.right.count + k_blocks_.start(1)) * tiling_.word_bytes + cache_line;
  const int64_t tiles = tiling_.l1_bytes / 2 / (row_bytes * Tiling::outer_rows);
  return std::max<int64_t>(tiles, 1) * Tiling::outer_rows;
}

bool Multiplier::reuses_sums() const {
  return call_.epilogue && !takes_dots_ && finishes_rows_ && k_blocks_.count == 1 &&
         spare_elements_ == 0;
}

void Multiplier::operator()(const Piece& piece, int64_t total_rows) const {
  Accumulators accumulators(call_, piece, total_rows,
                            reuses_sums() ? band_rows(piece) + Tiling::outer_rows : piece.rows);
  if (unpacks_in_registers_) {
    multiply_quantized(call_, piece, accumulators.sums());
  } else if (takes_dots_) {
    multiply_by_dots(piece, accumulators.sums());
  } else {
    Piece ready = piece;
    ready.right = right_columns(call_, piece, 0, piece.right.count);
    multiply_last_step(ready, accumulators.sums());
    for (int64_t block = 0; block < k_blocks_.count; ++block) {
      multiply_by_tiles(ready, block, accumulators);
    }
  }
  if (takes_dots_ || !finishes_rows_) {
    accumulators.finish(accumulators.sums(), 0, piece.rows);
  }
}

/// If K ends in a partial step, starts the sums with that step, padded with zeros.
void Multiplier::multiply_last_step(const Piece& piece, Sums sums) const {
  if (spare_elements_ == 0) {
    return;
  }
  const int64_t left_bytes = piece.rows * tiling_.word_bytes;
  std::byte* const memory =
      scratch_for(Scratch::last_step, left_bytes + piece.right.count * tiling_.word_bytes);
  const Lines left =
      pad_step(piece.left.from_k(k_blocks_.length), spare_elements_, left_format(tiling_), memory);
  Lines right = piece.right.from_k(k_blocks_.length);
  if (!call_.is_packed) {
    right = pad_step(right, spare_elements_, right_format(tiling_), memory + left_bytes);
  }
  const KRun run{.length = 1};
  Panels panels(*call_.kernels, call_.is_packed ? Source::packed : Source::unpacked, right,
                run.length, piece.rows, false);
  panels.multiply(left, sums, {&run, 1});
}

void Multiplier::multiply_by_tiles(const Piece& piece, int64_t block,
                                   Accumulators& accumulators) const {
  const int64_t k = k_blocks_.start(block);
  const KRun run{.length = k_blocks_.start(block + 1) - k};
  Panels panels(*call_.kernels, source_, piece.right.from_k(k), run.length, piece.rows,
                block > 0 || spare_elements_ > 0);
  if (const std::byte* upcoming = k_blocks_.upcoming(piece, block);
      source_ == Source::packed && upcoming != nullptr) {
    panels.prefetch(upcoming, ceil_div(piece.rows, Tiling::outer_rows) * run.length);
  }
  if (call_.bounded != nullptr) {
    panels.bound(call_.bounded->kind(), floor_terms(call_, piece.right.from_k(k), {&run, 1}));
  }
  // Rows that take a cache line for each element would not stay in L1.
  const bool would_miss = piece.left.step == tiling_.left_bytes && run.length > 64 &&
                          std::abs(piece.left.k_step) > cache_line &&
                          piece.right.count >= 2 * int64_t{tiling_.panel_columns};
  const bool lacks_words = tiling_.interleaves() && piece.left.k_step != tiling_.word_bytes;
  const bool finishes = finishes_rows_ && block + 1 == k_blocks_.count;
  const Sums kept = accumulators.sums();
  const int64_t band = band_rows(piece);
  Lines packed;
  for (int64_t row = 0; row < piece.rows;) {
    Lines rest = piece.left.from_k(k).part(row, piece.rows);
    if (would_miss || lacks_words) {
      rest = packed.count > 0 ? packed : pack_left(tiling_, rest, run.length);
    }
    // The last band takes a few more rows, rather than leave a thin tile.
    const int64_t rows = rest.count < band + Tiling::outer_rows ? rest.count : band;
    const Sums sums{kept.row(reuses_sums() ? 0 : row), kept.step};
    panels.multiply(rest.part(0, rows), sums, {&run, 1});
    packed = rest.part(rows, rest.count);
    if (call_.bounded != nullptr) {
      add_excess(call_, rest.part(0, rows), piece.right.from_k(k), run, sums);
    }
    if (finishes) {
      accumulators.finish(sums, row, rows);
    }
    row += rows;
  }
}

void Multiplier::multiply_by_dots(const Piece& piece, Sums sums) const {
  // A prologue makes as many columns at a time as stay in L1 until they are read.
  int64_t width = piece.right.count;
  if (call_.prologue && call_.prologue->tile_columns == 1) {
    const int64_t panel_bytes = call_.k * tiling_.right_bytes * Tiling::inner_columns;
    width = std::max<int64_t>(tiling_.l1_bytes / 3 / panel_bytes, 1) * Tiling::inner_columns;
  }
  for (int64_t first = 0; first < piece.right.count; first += width) {
    Piece part = piece;
    part.right = right_columns(call_, piece, first, std::min(first + width, piece.right.count));
    const Sums own{sums.data + first * tiling_.word_bytes, sums.step};
    multiply_last_step(part, own);
    for (int64_t block = 0; block < k_blocks_.count; ++block) {
      const int64_t k = k_blocks_.start(block);
      add_dots(part.left.from_k(k), part.right.from_k(k), k_blocks_.start(block + 1) - k, own,
               block > 0 || spare_elements_ > 0);
    }
  }
}

void Multiplier::add_dots(Lines left, Lines right, int64_t length, Sums sums,
                          bool accumulate) const {
  const MicrokernelArguments arguments{.length = length, .accumulate = accumulate};
  const int word = tiling_.word_bytes;
  if (left.k_step == word) {
    take_dots(*call_.kernels, left, right, sums, arguments);
    return;
  }
  const int64_t row_bytes = length * word;
  std::byte* const gathered = scratch_for(Scratch::left, most_dotted_rows * row_bytes);
  for (int64_t row = 0; row < left.count; row += most_dotted_rows) {
    const Lines rows = left.part(row, std::min(left.count, row + most_dotted_rows));
    gather(rows, length, left_format(tiling_), gathered, row_bytes, word);
    take_dots(*call_.kernels, {gathered, rows.count, row_bytes, word}, right,
              {sums.row(row), sums.step}, arguments);
  }
}

}  // namespace frit::runtime::matmuls
