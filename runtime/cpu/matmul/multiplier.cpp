#include <unistd.h>

#include <cmath>
#include <cstring>

#include "runtime/cpu/matmul/job.h"

namespace frit::runtime::matmuls {
namespace {

using Kind = MicrokernelShape::Kind;
using Source = Panels::Source;

// Up to these numbers of rows, packing the right factor costs more than it saves.
constexpr int64_t most_dotted_rows = 32;
constexpr int64_t most_streamed_rows = 12;

/// The depth of a layer, such that the lines that one tile reads stay in the first cache.
constexpr int64_t layer_bytes = 2048;
/// Processors prefetch along only so many rows at once.
constexpr int64_t streamed_layer_depth = 12;

int64_t second_cache_bytes() {
  static const int64_t bytes = std::max<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 256 * 1024);
  return bytes;
}

void aim(Strip& strip, Lines left, Sums sums) {
  for (int row = 0; row < left.count; ++row) {
    strip.left[row] = left.data + row * left.step;
    strip.result[row] = sums.row(row);
  }
  strip.left_depth_step = left.depth_step;
}

template <int RowBytes>
void copy_tiles(Lines rows, int64_t depth, std::byte* to, int64_t tiles, int64_t tile_step) {
  constexpr int64_t prefetched_ahead = 16;
  for (int64_t k = 0; k < depth; ++k) {
    const std::byte* const source = rows.from_depth(k).data;
    const auto ahead =
        reinterpret_cast<std::uintptr_t>(source) + prefetched_ahead * rows.depth_step;
    for (int64_t at = 0; at < tiles * RowBytes; at += cache_line) {
      __builtin_prefetch(reinterpret_cast<const void*>(ahead + at));
    }
    for (int64_t tile = 0; tile < tiles; ++tile) {
      std::memcpy(to + tile * tile_step + k * RowBytes, source + tile * RowBytes, RowBytes);
    }
  }
}

/// Copies the next few tiles of rows that lie side by side, so that whole cache lines are used.
/// Each of the lines that it returns is a tile, with a full tile's room for each step of depth.
Lines pack_tiles(Lines rows, int64_t depth) {
  constexpr int height = Tiling::outer_rows;
  constexpr int64_t most_tiles = 8;
  const int64_t tile_step = depth * height * rows.step + cache_line;
  std::byte* const room = room_for(Room::left, most_tiles * tile_step);
  // The last two tiles may both be short.
  const int64_t tiles =
      std::min(rows.count / height - (rows.count % height == 0 ? 0 : 1), most_tiles);
  if (tiles <= 0) {
    gather(rows.part(0, next_tile_rows(rows.count, height)), depth, static_cast<int>(rows.step),
           room, rows.step, height * rows.step);
    return {room, 1, tile_step};
  }
  (rows.step == 4 ? copy_tiles<height * 4> : copy_tiles<height * 8>)(rows, depth, room, tiles,
                                                                     tile_step);
  return {room, tiles, tile_step};
}

/// Both factors are contiguous along depth.
void take_dots(const MatmulKernels& kernels, Lines left, Lines right, Sums sums, Strip strip) {
  constexpr int64_t width = Tiling::inner_columns;
  const Tiling& tiling = kernels.tiling;
  // With several tiles of rows, each panel serves them all while it is in the first cache.
  const int64_t most_panels = left.count <= tiling.inner_rows ? right.count : 1;
  const bool ragged = strip.depth % tiling.lanes != 0;
  strip.right_panel_step = width * right.step;
  strip.right_step = right.step;
  for (int64_t column = 0; column < right.count; column += strip.panels * strip.columns) {
    const int64_t remaining = right.count - column;
    strip.columns = std::min(width, remaining);
    strip.panels = std::clamp<int64_t>(remaining / width, 1, most_panels);
    strip.right = right.data + column * right.step;
    // Each tile prefetches two columns that are yet to come.
    strip.upcoming = reinterpret_cast<std::uintptr_t>(strip.right) + strip.right_panel_step;
    for (int64_t row = 0, tile = 0; row < left.count; ++tile) {
      const int rows = next_tile_rows(left.count - row, tiling.inner_rows);
      aim(strip, left.part(row, row + rows),
          {sums.row(row) + column * tiling.element_bytes, sums.step});
      kernels[{Kind::inner, rows, static_cast<int>(strip.columns), ragged}](&strip);
      strip.upcoming += tile < 1 ? 2 * right.step : 0;
      row += rows;
    }
  }
}

}  // namespace

int64_t deepest_packed_layer(const Tiling& tiling) {
  return layer_bytes * 3 / 2 / tiling.element_bytes;
}

// Rounding errors grow with both the depth of layers and their number.
Layers::Layers(int64_t whole, int64_t deepest)
    : depth(whole),
      count(std::max<int64_t>(
          ceil_div(whole, std::max(deepest, static_cast<int64_t>(std::sqrt(whole) / 4))), 1)) {}

Multiplier::Multiplier(const MatmulCall& call, Lines left, Lines right)
    : call_(call),
      tiling_(call.kernels->tiling),
      finishes_rows_(!call.epilogue || call.epilogue->tile_rows == 1),
      takes_dots_(suits_dots(left, right)),
      source_(source_for(left, right)),
      layers_(call.depth, deepest_layer(left, right)) {}

bool Multiplier::suits_dots(Lines left, Lines right) const {
  const bool is_thin = left.count <= most_dotted_rows || 2 * right.count <= tiling_.lanes;
  // Adding up the lanes of each dot product must cost less than the packing that it saves.
  const int64_t least_depth = tiling_.lanes * std::min(left.count, right.count);
  return !call_.is_packed && finishes_rows_ && is_thin && right.depth_step == tiling_.right_bytes &&
         call_.depth >= least_depth;
}

Source Multiplier::source_for(Lines left, Lines right) const {
  if (call_.is_packed) {
    return Source::packed;
  }
  const bool streams = left.count <= most_streamed_rows && right.step == tiling_.right_bytes;
  return streams && finishes_rows_ ? Source::streamed : Source::unpacked;
}

int64_t Multiplier::deepest_layer(Lines left, Lines right) const {
  const int64_t depth = layer_bytes / tiling_.element_bytes;
  // A single tile of rows reads each column once, and long runs suit memory best.
  if (takes_dots_) {
    return left.count <= tiling_.inner_rows ? 8 * depth : depth * 3 / 2;
  }
  if (source_ == Source::packed) {
    return left.count <= Tiling::outer_rows ? 2 * depth : deepest_packed_layer(tiling_);
  }
  const bool is_wide = right.count * tiling_.right_bytes > 8 * cache_line;
  return source_ == Source::streamed && is_wide ? streamed_layer_depth : depth;
}

int64_t Multiplier::widest_block() const {
  const int64_t column_bytes = std::max<int64_t>(layers_.start(1), 1) * tiling_.element_bytes;
  return second_cache_bytes() / 2 / column_bytes;
}

bool Multiplier::keeps_one_tile() const {
  return call_.epilogue && !takes_dots_ && finishes_rows_ && layers_.count == 1;
}

void Multiplier::operator()(const Piece& piece, int64_t total_rows) const {
  Outlet outlet(call_, piece, total_rows, keeps_one_tile() ? Tiling::outer_rows : piece.rows);
  for (int64_t layer = 0; layer < layers_.count; ++layer) {
    if (takes_dots_) {
      const int64_t k = layers_.start(layer);
      multiply_by_dots(piece.left.from_depth(k), piece.right.from_depth(k),
                       layers_.start(layer + 1) - k, outlet.sums(), layer > 0);
    } else {
      multiply_by_tiles(piece, layer, outlet);
    }
  }
  if (takes_dots_ || !finishes_rows_) {
    outlet.finish(outlet.sums(), 0, piece.rows);
  }
}

void Multiplier::multiply_by_tiles(const Piece& piece, int64_t layer, Outlet& outlet) const {
  const int64_t k = layers_.start(layer);
  const DepthRun run{.depth = layers_.start(layer + 1) - k};
  Panels panels(*call_.kernels, source_, piece.right.from_depth(k), run.depth, piece.rows,
                layer > 0);
  if (const std::byte* upcoming = layers_.upcoming(piece, layer);
      source_ == Source::packed && upcoming != nullptr) {
    panels.prefetch(upcoming, ceil_div(piece.rows, Tiling::outer_rows) * run.depth);
  }
  // Rows that take a cache line for each element would not stay in the first cache.
  const bool packs_left = piece.left.step == tiling_.element_bytes && run.depth > 64 &&
                          std::abs(piece.left.depth_step) > cache_line &&
                          piece.right.count >= 2 * int64_t{tiling_.panel_columns};
  Lines packed;
  const bool finishes = finishes_rows_ && layer + 1 == layers_.count;
  const Sums kept = outlet.sums();
  for (int64_t row = 0; row < piece.rows;) {
    const int rows = next_tile_rows(piece.rows - row, Tiling::outer_rows);
    Lines left = piece.left.from_depth(k).part(row, row + rows);
    if (packs_left) {
      if (packed.count == 0) {
        packed = pack_tiles(piece.left.from_depth(k).part(row, piece.rows), run.depth);
      }
      left = {packed.data, rows, left.step, Tiling::outer_rows * left.step};
      packed = packed.part(1, packed.count);
    }
    const Sums sums{kept.row(keeps_one_tile() ? 0 : row), kept.step};
    aim(panels.tile(), left, sums);
    panels.multiply(rows, {&run, 1});
    if (finishes) {
      outlet.finish(sums, row, rows);
    }
    row += rows;
  }
}

void Multiplier::multiply_by_dots(Lines left, Lines right, int64_t depth, Sums sums,
                                  bool accumulate) const {
  const Strip strip{.depth = depth, .accumulate = accumulate};
  const int element = tiling_.element_bytes;
  if (left.depth_step == element) {
    take_dots(*call_.kernels, left, right, sums, strip);
    return;
  }
  const int64_t row_bytes = depth * element;
  std::byte* const gathered = room_for(Room::left, most_dotted_rows * row_bytes);
  for (int64_t row = 0; row < left.count; row += most_dotted_rows) {
    const Lines rows = left.part(row, std::min(left.count, row + most_dotted_rows));
    gather(rows, depth, element, gathered, row_bytes, element);
    take_dots(*call_.kernels, {gathered, rows.count, row_bytes, element}, right,
              {sums.row(row), sums.step}, strip);
  }
}

}  // namespace frit::runtime::matmuls
