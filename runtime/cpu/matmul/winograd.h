#pragma once

#include <vector>

#include "runtime/cpu/matmul/drivers.h"

namespace frit::runtime::matmuls {

/// Does pieces of a 3 x 3 convolution by Winograd's F(2 x 2, 3 x 3), which takes 16 multiplications
/// for each 2 x 2 *tile* of outputs in place of 36. The tile's 4 x 4 patch of the image is
/// transformed, each of its 16 points is a matmul over the channels, and the sums are transformed
/// back.
///
/// An output still depends only on its own window, but on sums of its elements. A tile in which
/// that could lose accuracy, or an infinity, is done directly instead. In i16 nothing is rounded.
class Winograd {
 public:
  /// Whether the call has transformed filters, and they are fit to use.
  static bool suits(const MatmulCall& call);
  /// Pieces that start at multiples of so many rows split no tile.
  static int64_t rows_of_tiles(const MatmulCall& call);

  Winograd(const MatmulCall& call, const Convolver& direct);

  void operator()(const Piece& piece, int64_t total_rows) const;

 private:
  struct Tile;

  void list_tiles(const Piece& piece, std::vector<Tile>& tiles) const;
  void transform_patch(Tile& tile, int64_t channel, int64_t channels, std::byte* points,
                       int64_t point_step) const;
  void multiply(const Piece& piece, std::span<Tile> tiles, Sums products, int64_t point_step) const;
  /// The row in the piece of each of the tile's outputs, or -1 if it has no such output.
  [[nodiscard]] std::array<int64_t, 4> rows_of(const Tile& tile, const Piece& piece) const;
  void redo_directly(const Piece& piece, std::span<const Tile> tiles, Sums sums) const;

  const MatmulCall& call_;
  const Convolver& direct_;
  const Slide& vertical_;
  const Slide& horizontal_;
  int64_t channels_;
};

}  // namespace frit::runtime::matmuls
