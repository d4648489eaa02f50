#include "ir/program/program.h"
#include "runtime/cpu/matmul/job.h"

namespace frit::runtime::matmuls {

Outlet::Outlet(const MatmulCall& call, const Piece& piece, int64_t total_rows, int64_t kept_rows)
    : piece_(piece),
      epilogue_(call.epilogue),
      element_(call.kernels->tiling.element_bytes),
      total_rows_(total_rows) {
  if (epilogue_) {
    const int64_t width = epilogue_->tile_columns;
    sums_.step = ceil_div(piece.right.count, width) * width * element_;
    sums_.data = room_for(Room::sums, kept_rows * sums_.step);
  } else {
    sums_ = {call.result + (piece.row * call.columns + piece.column) * element_,
             call.columns * element_};
  }
}

void Outlet::finish(Sums sums, int64_t first, int64_t count) {
  if (!epilogue_) {
    return;
  }
  const int64_t width = epilogue_->tile_columns;
  const int64_t tile_step = width * element_;
  const int64_t height = epilogue_->tile_rows;
  const int64_t band_rows = epilogue_->band_rows.value_or(total_rows_);
  const int64_t band_tiles = ceil_div(band_rows, height);
  const int64_t row_tiles = total_rows_ / band_rows * band_tiles;
  // The kernel knows one step between rows. With any other, it gets them one at a time.
  const int64_t at_once = sums.step == tile_step ? count : 1;
  std::byte* const scratch =
      height > 1 ? room_for(Room::scratch, ir::Epilogue::scratch_bytes) : nullptr;
  for (int64_t column = 0; column < piece_.right.count; column += width) {
    for (int64_t done = 0; done < count; done += at_once) {
      const int64_t row = piece_.row + first + done;
      const int64_t item = (piece_.column + column) / width * row_tiles +
                           row / band_rows * band_tiles + row % band_rows / height;
      const auto start = reinterpret_cast<std::uintptr_t>(sums.row(done) + column * element_);
      // As an integer, because row 0 would lie outside the memory.
      epilogue_->buffers[epilogue_->sums] = reinterpret_cast<std::byte*>(start - row * tile_step);
      epilogue_->kernel(epilogue_->buffers.data(), epilogue_->sizes, item,
                        item + ceil_div(at_once, height), scratch, nullptr);
    }
  }
}

}  // namespace frit::runtime::matmuls
