// Multiplies f32 rows by quantised columns, which the microkernels unpack in registers.

#include "runtime/cpu/matmul/drivers.h"

namespace frit::runtime::matmuls {
namespace {

/// The sums of longer columns are taken in blocks, which bounds their rounding errors.
constexpr int64_t shortest_k_block = 4096;
/// Each tile of rows reads so many columns in turn, while they are in cache.
constexpr int64_t shared_columns = 64;
constexpr float no_scale = 1;

MicrokernelShape shape_for(const ir::QuantizedColumns& format, int rows, int width) {
  using Kind = MicrokernelShape::Kind;
  return {format.bits == 4 ? Kind::nibble_dots : Kind::byte_dots, rows, width};
}

/// Does some rows against some columns. The tile has all of its fields but those for these two.
void multiply_block(const MatmulCall& call, QuantizedTile tile, Lines left, Sums sums,
                    int64_t first, int64_t end) {
  tile.left_step = left.step;
  tile.sum_step = sums.step;
  for (int64_t row = 0; row < left.count;) {
    const int rows = next_tile_rows(left.count - row, call.kernels->tiling.quantized_rows());
    QuantizedTile own = tile;
    own.left = left.part(row, row + rows).data;
    for (int64_t column = first; column < end;) {
      const int width = end - column < Tiling::inner_columns ? 1 : Tiling::inner_columns;
      own.panels = (end - column) / width;
      own.codes = tile.codes + (column * tile.code_step);
      own.scales = tile.scales + (column * tile.scale_step);
      own.sums = sums.row(row) + (column * sizeof(float));
      (*call.kernels)[shape_for(*call.quantized, rows, width)](&own);
      column += own.panels * width;
    }
    row += rows;
  }
}

}  // namespace

void multiply_quantized(const MatmulCall& call, const Piece& piece, Sums sums) {
  const ir::QuantizedColumns& format = *call.quantized;
  const auto& buffers = call.prologue.value().buffers;
  const std::byte* const codes = buffers.at(format.codes.buffer) + format.codes.offset;
  const std::byte* const scales =
      format.scales ? buffers.at(format.scales->buffer) + (format.scales->offset * sizeof(float))
                    : reinterpret_cast<const std::byte*>(&no_scale);
  const int64_t group = call.k / std::max<int64_t>(format.scales_per_column, 1);
  QuantizedTile tile{
      .code_step = call.k * format.bits / 8,
      .scale_step = format.scales_per_column * int64_t{sizeof(float)},
      .group_shift = std::bit_width<std::uint64_t>((group / QuantizedTile::step) - 1),
      .flipped_bits = format.flipped_bits,
      .zero = format.zero};
  const int64_t k_block = group < call.k ? std::max(group, shortest_k_block) : shortest_k_block;
  const bool has_one_tile = piece.rows <= call.kernels->tiling.quantized_rows();
  const int64_t width = has_one_tile ? piece.right.count : shared_columns;
  for (int64_t first = 0; first < piece.right.count; first += width) {
    for (int64_t k = 0; k < call.k; k += k_block) {
      tile.codes = codes + (piece.column * tile.code_step) + (k * format.bits / 8);
      tile.scales = scales + (piece.column * tile.scale_step) + (k / group * sizeof(float));
      tile.steps = std::min(k_block, call.k - k) / QuantizedTile::step;
      tile.accumulate = k > 0;
      multiply_block(call, tile, piece.left.from_k(k), sums, first,
                     std::min(first + width, piece.right.count));
    }
  }
}

void prepare_quantized(const MatmulKernels& kernels, const ir::QuantizedColumns& format,
                       int64_t columns) {
  for (int rows = 1; rows <= kernels.tiling.quantized_rows(); ++rows) {
    kernels.prepare(shape_for(format, rows, Tiling::inner_columns));
    if (columns % Tiling::inner_columns != 0) {
      kernels.prepare(shape_for(format, rows, 1));
    }
  }
}

}  // namespace frit::runtime::matmuls
