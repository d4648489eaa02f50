// Runs the generated kernels that are fused into a matmul: its prologue and its epilogue.

#include "runtime/cpu/matmul/drivers.h"

#include "runtime/core/rounding.h"

namespace frit::runtime {

void FusedCall::run(std::int64_t begin, std::int64_t end, std::byte* memory, std::int64_t offset) {
  // As an integer, because the start of the buffer would lie outside the memory.
  buffers[tile] = reinterpret_cast<std::byte*>(reinterpret_cast<std::uintptr_t>(memory) - offset);
  kernel(buffers.data(), sizes, begin, end, scratch, nullptr);
}

namespace matmuls {

Lines right_columns(const MatmulCall& call, const Piece& piece, int64_t first, int64_t end) {
  Lines columns = piece.right.part(first, end);
  if (call.prologue) {
    FusedCall prologue = *call.prologue;
    prologue.scratch = scratch_for(Scratch::fused_kernel, ir::FusedKernel::scratch_bytes);
    const int64_t item_bytes = call.k * prologue.tile_columns * call.kernels->tiling.right_bytes;
    const int64_t item = (piece.column + first) / prologue.tile_columns;
    const int64_t items = ceil_div(columns.count, prologue.tile_columns);
    std::byte* const memory = scratch_for(Scratch::prologue, items * item_bytes);
    prologue.run(item, item + items, memory, item * item_bytes);
    columns.data = memory;
  }
  return columns;
}

Accumulators::Accumulators(const MatmulCall& call, const Piece& piece, int64_t total_rows,
                           int64_t kept_rows)
    : piece_(piece),
      epilogue_(call.epilogue),
      word_(call.kernels->tiling.word_bytes),
      total_rows_(total_rows) {
  if (epilogue_) {
    if (epilogue_->tile_rows > 1) {
      epilogue_->scratch = scratch_for(Scratch::fused_kernel, ir::FusedKernel::scratch_bytes);
    }
    const int64_t width = epilogue_->tile_columns;
    sums_.step = ceil_div(piece.right.count, width) * width * word_;
    sums_.data = scratch_for(Scratch::sums, kept_rows * sums_.step);
  } else {
    sums_ = {call.result + (piece.row * call.n + piece.column) * word_, call.n * word_};
  }
}

void Accumulators::finish(Sums sums, int64_t first, int64_t count) {
  if (!epilogue_) {
    return;
  }
  const int64_t width = epilogue_->tile_columns;
  const int64_t tile_step = width * word_;
  const int64_t height = epilogue_->tile_rows;
  const int64_t band_rows = epilogue_->band_rows.value_or(total_rows_);
  const int64_t band_tiles = ceil_div(band_rows, height);
  const int64_t row_tiles = total_rows_ / band_rows * band_tiles;
  // The kernel knows one step between rows. With any other, it gets them one at a time.
  const int64_t at_once = sums.step == tile_step ? count : 1;
  for (int64_t column = 0; column < piece_.right.count; column += width) {
    for (int64_t done = 0; done < count; done += at_once) {
      const int64_t row = piece_.row + first + done;
      const int64_t item = (piece_.column + column) / width * row_tiles +
                           row / band_rows * band_tiles + row % band_rows / height;
      epilogue_->run(item, item + ceil_div(at_once, height), sums.row(done) + column * word_,
                     row * tile_step);
    }
  }
}

}  // namespace matmuls
}  // namespace frit::runtime
