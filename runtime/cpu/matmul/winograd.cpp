#include "runtime/cpu/matmul/winograd.h"

#include <cmath>
#include <cstring>

namespace frit::runtime::matmuls {
namespace {

using Kind = MicrokernelShape::Kind;

constexpr int64_t word = sizeof(float);
constexpr int64_t points = WinogradTile::points;
/// The channels that are transformed at a time, so that their points stay in L2. Channels are
/// counted in words, each of which holds one f32 or two i16.
constexpr int64_t block_channels = 128;
/// What a patch reads where it falls in the padding.
alignas(cache_line) constexpr std::array<std::byte, block_channels * word> zeros{};

}  // namespace

struct Winograd::Tile {
  int64_t sample = 0;
  /// Its first output.
  int64_t y = 0;
  int64_t x = 0;
  /// The sum of the squares in its patch, and the largest part of that from one channel.
  std::array<float, 2> energy{};

  /// Rounding errors follow the largest elements of a window, whichever weights those meet. Across
  /// many channels that evens out. The limit also keeps out NaN, infinities and overflow.
  [[nodiscard]] bool is_safe() const {
    constexpr float most_energy = 0x1p100F;
    return std::isless(energy[0], most_energy) && 2 * energy[1] <= energy[0];
  }
};

bool Winograd::suits(const MatmulCall& call) {
  const std::byte* const filters = call.convolution ? call.convolution->winograd_panels : nullptr;
  float first = 0;
  if (filters != nullptr && call.kernels->tiling.left_dtype == DType::f32) {
    std::memcpy(&first, filters, sizeof first);
  }
  return filters != nullptr && !std::isnan(first);
}

int64_t Winograd::rows_of_tiles(const MatmulCall& call) {
  return 2 * call.convolution.value().slides[1].outputs;
}

Winograd::Winograd(const MatmulCall& call, const Convolver& direct)
    : call_(call),
      direct_(direct),
      vertical_(call.convolution.value().slides[0]),
      horizontal_(call.convolution.value().slides[1]),
      channels_(call.k / (vertical_.taps * horizontal_.taps * call.kernels->tiling.step_elements)) {
}

void Winograd::list_tiles(const Piece& piece, std::vector<Tile>& tiles) const {
  const int64_t width = horizontal_.outputs;
  const int64_t first_line = piece.row / width;
  tiles.clear();
  for (int64_t line = first_line; line * width < piece.row + piece.rows; ++line) {
    const int64_t y = line % vertical_.outputs;
    for (int64_t x = 0; x < width && (y % 2 == 0 || line == first_line); x += 2) {
      tiles.push_back({line / vertical_.outputs, y - y % 2, x});
    }
  }
}

std::array<int64_t, 4> Winograd::rows_of(const Tile& tile, const Piece& piece) const {
  std::array<int64_t, 4> rows{};
  for (int64_t output = 0; output < 4; ++output) {
    const int64_t y = tile.y + output / 2;
    const int64_t x = tile.x + output % 2;
    const int64_t row = (tile.sample * vertical_.outputs + y) * horizontal_.outputs + x - piece.row;
    const bool exists = y < vertical_.outputs && x < horizontal_.outputs;
    rows[output] = exists && row >= 0 && row < piece.rows ? row : -1;
  }
  return rows;
}

void Winograd::transform_patch(Tile& tile, int64_t channel, int64_t channels, std::byte* to,
                               int64_t point_step) const {
  const std::span<const int64_t> strides = call_.left.strides;
  WinogradTile arguments{.transformed = to,
                         .point_step = point_step,
                         .vectors = channels / call_.kernels->tiling.lanes,
                         .energy = tile.energy.data()};
  for (int64_t point = 0; point < points; ++point) {
    const int64_t y = tile.y + point / 4 - vertical_.padding;
    const int64_t x = tile.x + point % 4 - horizontal_.padding;
    const bool is_inside = y >= 0 && y < vertical_.size && x >= 0 && x < horizontal_.size;
    const int64_t offset = tile.sample * strides[0] + y * strides[1] + x * strides[2];
    const int64_t bytes = offset * call_.kernels->tiling.left_bytes + channel * word;
    arguments.patch[point] = is_inside ? call_.left.data + bytes : zeros.data();
  }
  (*call_.kernels)[{Kind::winograd_input}](&arguments);
}

/// Leaves a matrix of products for each point, with a row for each tile.
void Winograd::multiply(const Piece& piece, std::span<Tile> tiles, Sums products,
                        int64_t point_step) const {
  const int64_t count = std::ssize(tiles);
  const int64_t column_bytes = points * channels_ * word;
  const Lines filters{call_.convolution.value().winograd_panels + piece.column * column_bytes,
                      piece.right.count, column_bytes, piece.right.k_step};
  for (int64_t channel = 0; channel < channels_; channel += block_channels) {
    const KRun run{.length = std::min(block_channels, channels_ - channel)};
    const int64_t tile_bytes = run.length * word;
    // The spare line keeps the points from falling on the same cache sets.
    const int64_t left_step = count * tile_bytes + cache_line;
    std::byte* const left = scratch_for(Scratch::left, points * left_step);
    for (int64_t tile = 0; tile < count; ++tile) {
      transform_patch(tiles[tile], channel, run.length, left + tile * tile_bytes, left_step);
    }
    for (int64_t point = 0; point < points; ++point) {
      const int64_t k = point * channels_ + channel;
      Panels panels(*call_.kernels, Panels::Source::packed, filters.from_k(k), run.length, count,
                    channel > 0);
      const int64_t next_k = point + 1 < points ? k + channels_ : channel + run.length;
      panels.prefetch(filters.from_k(next_k).data, count * run.length / Tiling::outer_rows);
      panels.multiply({left + point * left_step, count, tile_bytes, word},
                      {products.data + point * point_step, products.step}, {&run, 1});
    }
  }
}

void Winograd::redo_directly(const Piece& piece, std::span<const Tile> tiles, Sums sums) const {
  std::vector<bool> is_unsafe(piece.rows + 1);
  for (const Tile& tile : tiles) {
    for (const int64_t row : rows_of(tile, piece)) {
      if (row >= 0) {
        is_unsafe[row] = !tile.is_safe();
      }
    }
  }
  for (int64_t first = 0, row = 0; row <= piece.rows; ++row) {
    if (is_unsafe[row]) {
      continue;
    }
    if (first < row) {
      Piece part = piece;
      part.row += first;
      part.rows = row - first;
      direct_.accumulate(part, {sums.row(first), sums.step});
    }
    first = row + 1;
  }
}

void Winograd::operator()(const Piece& piece, int64_t total_rows) const {
  thread_local std::vector<Tile> tiles;
  list_tiles(piece, tiles);
  const int64_t row_bytes = piece.right.count * word;
  const int64_t point_step = std::ssize(tiles) * row_bytes + cache_line;
  const Sums products{scratch_for(Scratch::winograd, points * point_step + row_bytes), row_bytes};
  std::byte* const discarded = products.data + points * point_step;
  multiply(piece, tiles, products, point_step);

  Accumulators accumulators(call_, piece, total_rows, piece.rows);
  const Sums sums = accumulators.sums();
  WinogradTile arguments{.transformed = products.data,
                         .point_step = point_step,
                         .vectors = piece.right.count / call_.kernels->tiling.lanes};
  for (const Tile& tile : tiles) {
    std::ranges::transform(rows_of(tile, piece), arguments.outputs.begin(),
                           [&](int64_t row) { return row >= 0 ? sums.row(row) : discarded; });
    (*call_.kernels)[{Kind::winograd_output}](&arguments);
    arguments.transformed += row_bytes;
  }
  if (!std::ranges::all_of(tiles, &Tile::is_safe)) {
    redo_directly(piece, tiles, sums);
  }
  accumulators.finish(sums, 0, piece.rows);
}

}  // namespace frit::runtime::matmuls
