#include "runtime/cpu/matmul/quantized.h"

#include <cmath>
#include <cstring>

namespace frit::runtime::matmuls {
namespace {

static_assert(QuantizedTile::step == ir::QuantizedColumns::step);

/// A column is summed in one block, and the rounding errors of a longer one could pass the bound.
constexpr int64_t longest_column = 32768;
constexpr int most_tiles = 2;
/// Each tile of rows reads so many columns in turn, while they are in cache.
constexpr int64_t shared_columns = 64;
constexpr int64_t word = sizeof(float);
constexpr float no_scale = 1;

MicrokernelShape shape_for(const ir::QuantizedColumns& format, int rows, int width) {
  using Kind = MicrokernelShape::Kind;
  const bool is_plain = format.flipped_bits == 128 && format.zero == 128;
  const Kind bytes = is_plain ? Kind::signed_byte_dots : Kind::byte_dots;
  return {format.bits == 4 ? Kind::nibble_dots : bytes, rows, width};
}

float float_at(const std::byte* address) {
  float value = 0;
  std::memcpy(&value, address, word);
  return value;
}

/// Deals out a row in place, to suit the nibbles in a lane.
template <int Lanes>
void deal_out(std::byte* row, int64_t length) {
  constexpr int nibbles = QuantizedTile::nibbles_in_lane(Lanes);
  std::array<float, std::size_t{Lanes} * nibbles> given;
  for (std::byte* block = row; block < row + (length * word); block += sizeof given) {
    std::memcpy(given.data(), block, sizeof given);
#pragma GCC unroll 32
    for (int at = 0; at < Lanes * nibbles; ++at) {
      std::memcpy(block + (at * word), &given[(at % Lanes * nibbles) + (at / Lanes)], word);
    }
  }
}

/// The rows as the kernels read them.
Lines arranged(const MatmulCall& call, Lines rows) {
  const bool has_nibbles = call.quantized->bits == 4;
  if (!has_nibbles && rows.k_step == word) {
    return rows;
  }
  const int lanes = call.kernels->tiling.lanes;
  const int64_t row_bytes = call.k * word;
  std::byte* const copy = scratch_for(Scratch::left, rows.count * row_bytes);
  for (int64_t row = 0; row < rows.count; ++row) {
    const Lines source = rows.part(row, row + 1);
    std::byte* const own = copy + (row * row_bytes);
    if (rows.k_step == word) {
      std::memcpy(own, source.data, row_bytes);
    } else {
      gather(source, call.k, {}, own, row_bytes, word);
    }
    if (has_nibbles) {
      (lanes == 4 ? deal_out<4> : lanes == 8 ? deal_out<8> : deal_out<16>)(own, call.k);
    }
  }
  return {copy, rows.count, row_bytes, word};
}

/// Does all rows against some columns. `whole` stands at the first row and column.
void multiply_block(const MatmulCall& call, const QuantizedTile& whole, int64_t row_count,
                    int64_t first, int64_t end) {
  for (int64_t row = 0; row < row_count;) {
    const int rows = next_tile_rows(row_count - row, call.kernels->tiling.quantized_rows());
    for (int64_t column = first; column < end;) {
      const int width = end - column < Tiling::inner_columns ? 1 : Tiling::inner_columns;
      QuantizedTile tile = whole;
      tile.panels = (end - column) / width;
      tile.left += row * tile.left_step;
      tile.codes += column * tile.code_step;
      tile.scales += column * tile.scale_step;
      tile.sums += (row * tile.sum_step) + (column * word);
      (*call.kernels)[shape_for(*call.quantized, rows, width)](&tile);
      column += tile.panels * width;
    }
    row += rows;
  }
}

/// Scaling a sum, in place of each weight, can overflow sooner, or turn NaN into an infinity. Such
/// sums are taken again, from the weights themselves.
void mend_non_finite(const MatmulCall& call, const Piece& piece, Sums sums) {
  for (int64_t column = 0; column < piece.right.count; ++column) {
    for (int64_t row = 0; row < piece.rows; ++row) {
      std::byte* const place = sums.row(row) + (column * word);
      if (std::isfinite(float_at(place))) {
        continue;
      }
      const Lines left = piece.left.part(row, row + 1);
      const Lines weights = right_columns(call, piece, column, column + 1);
      double sum = 0;
      for (int64_t k = 0; k < call.k && !std::isnan(sum); ++k) {
        sum += double{float_at(left.from_k(k).data)} * float_at(weights.from_k(k).data);
      }
      const auto rounded = static_cast<float>(sum);
      std::memcpy(place, &rounded, word);
    }
  }
}

}  // namespace

bool suits_quantized_dots(const MatmulCall& call, int64_t rows) {
  return call.quantized != nullptr && call.k <= longest_column &&
         rows <= int64_t{most_tiles} * call.kernels->tiling.quantized_rows();
}

void multiply_quantized(const MatmulCall& call, const Piece& piece, Sums sums) {
  const ir::QuantizedColumns& format = *call.quantized;
  const Tiling& tiling = call.kernels->tiling;
  const auto& buffers = call.prologue.value().buffers;
  const Lines left = arranged(call, piece.left);
  const int64_t groups = std::max<int64_t>(format.scales_per_column, 1);
  std::array<float, Tiling::inner_columns> checksums{};
  QuantizedTile tile{
      .left = left.data,
      .left_step = left.step,
      .codes = buffers.at(format.codes.buffer) + format.codes.offset,
      .code_step = call.k * format.bits / 8,
      .scales = format.scales ? buffers.at(format.scales->buffer) + (format.scales->offset * word)
                              : reinterpret_cast<const std::byte*>(&no_scale),
      .scale_step = format.scales_per_column * word,
      .flipped_bits = format.flipped_bits,
      .zero = format.zero,
      .groups = groups,
      .steps_in_group = call.k / groups / QuantizedTile::step,
      .sums = sums.data,
      .sum_step = sums.step,
      .checksums = checksums.data()};
  tile.codes += piece.column * tile.code_step;
  tile.scales += piece.column * tile.scale_step;
  const int64_t columns = piece.right.count;
  const int64_t width = piece.rows <= tiling.quantized_rows() ? columns : shared_columns;
  for (int64_t first = 0; first < columns; first += width) {
    multiply_block(call, tile, piece.rows, first, std::min(first + width, columns));
  }
  if (!std::ranges::all_of(checksums, [](float sum) { return std::isfinite(sum); })) {
    mend_non_finite(call, piece, sums);
  }
}

void prepare_quantized_dots(const MatmulKernels& kernels, const ir::QuantizedColumns& format,
                            int64_t columns) {
  for (int rows = 1; rows <= kernels.tiling.quantized_rows(); ++rows) {
    kernels.prepare(shape_for(format, rows, Tiling::inner_columns));
    if (columns % Tiling::inner_columns != 0) {
      kernels.prepare(shape_for(format, rows, 1));
    }
  }
}

}  // namespace frit::runtime::matmuls
