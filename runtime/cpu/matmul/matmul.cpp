// Cuts matmuls into blocks that fit the caches, and shares them out among threads.

#include "runtime/cpu/matmul/matmul.h"

#include <functional>
#include <numeric>
#include <utility>
#include <variant>

#include "runtime/core/rounding.h"
#include "runtime/core/threads.h"
#include "runtime/cpu/matmul/drivers.h"
#include "runtime/cpu/matmul/winograd.h"

namespace frit::runtime {
namespace {

using namespace matmuls;

/// Over so many rows, fetching packed columns again costs little, and the sums stay in cache.
constexpr int64_t packed_block_rows = 288;
constexpr int64_t packed_block_columns = 64;
/// Each block packs its own columns, so these are taller.
constexpr int64_t unpacked_block_rows = 528;

int64_t count_of(std::span<const int64_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies{});
}

Lines lines_of(const Operand& operand, int64_t count, int64_t stride, int64_t k, int64_t k_stride,
               StepFormat format) {
  // The stride of an axis of size 1 means nothing, so it may as well be the convenient one.
  return {operand.data, count, (count == 1 ? 1 : stride) * format.element_bytes,
          (k == 1 ? 1 : k_stride) * format.bytes()};
}

int64_t offset_of(int64_t matrix, std::span<const int64_t> batch, const Operand& operand) {
  int64_t offset = 0;
  for (std::size_t axis = batch.size(); axis-- > 0;) {
    offset += matrix % batch[axis] * operand.strides[axis];
    matrix /= batch[axis];
  }
  return offset;
}

/// One matmul, as blocks: for each band of rows, each block of its rows, each group, and each
/// block of the group's columns. A band lies within one matrix of the batch.
class Job {
 public:
  /// There must be at least one row and column.
  Job(const MatmulCall& given, const BoundedBytes* bounded) : call_(given), batch_(given.batch) {
    if (bounded != nullptr) {
      call_.bounded = bounded;
      call_.left.data = bounded->data();
    }
    const MatmulCall& call = call_;
    const Tiling& tiling = call.kernels->tiling;
    if (call.convolution) {
      groups_ = call.convolution->groups;
      left_ = {call.left.data, call.m};
    } else {
      const auto strides = call.left.strides.last<2>();
      left_ = lines_of(call.left, call.m, strides[0], call.k, strides[1], left_format(tiling));
    }
    if (call.is_packed) {
      right_ = {call.right.data, call.n / groups_,
                ceil_div(call.k, tiling.step_elements) * tiling.right_step_bytes(),
                int64_t{tiling.panel_columns} * tiling.right_step_bytes()};
    } else {
      const auto strides = call.right.strides.last<2>();
      right_ = lines_of(call.right, call.n, strides[1], call.k, strides[0], right_format(tiling));
      fold_batch_into_rows();
    }
    // One column lies in memory as one row does, and rows are what the kernels vectorise.
    if (right_.count == 1 && !call.is_packed && !call.convolution && !call.prologue &&
        !call.epilogue && tiling.left_dtype == tiling.right_dtype) {
      std::swap(left_, right_);
      std::swap(call_.left, call_.right);
      call_.n = right_.count;
    }
    total_rows_ = count_of(batch_) * left_.count;
    if (call.convolution) {
      const Convolver& direct = driver_.emplace<Convolver>(call_);
      if (Winograd::suits(call_)) {
        winograd_.emplace(call_, direct);
      }
    } else {
      driver_.emplace<Multiplier>(call_, left_, right_);
    }
  }
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  /// In instructions. Reading a column costs about as much as a few rows of arithmetic on it.
  [[nodiscard]] double cost() const {
    const int lanes = call_.kernels->tiling.lanes * call_.kernels->tiling.step_elements;
    return static_cast<double>(count_of(batch_) * (left_.count + 4)) *
           static_cast<double>(call_.n * ceil_div(call_.k + lanes, lanes));
  }

  void cut(int workers) {
    const auto& epilogue = call_.epilogue;
    band_rows_ = epilogue ? epilogue->band_rows.value_or(left_.count) : left_.count;
    unit_rows_ = std::lcm<int64_t>(winograd_ ? Winograd::rows_of_tiles(call_) : Tiling::outer_rows,
                                   epilogue ? epilogue->tile_rows : 1);
    band_units_ = ceil_div(band_rows_, unit_rows_);
    const int64_t tallest = call_.is_packed ? packed_block_rows : unpacked_block_rows;
    row_blocks_ = ceil_div(band_units_, ceil_div(tallest, unit_rows_));
    block_columns_ = choose_block_columns(workers);
    column_blocks_ = ceil_div(right_.count, block_columns_);
    if (shares_by_rows(workers)) {
      row_blocks_ = std::min(round_up(row_blocks_, workers), band_units_);
    }
  }

  [[nodiscard]] int64_t blocks() const {
    return total_rows_ / band_rows_ * row_blocks_ * groups_ * column_blocks_;
  }

  /// Does the rows of a block that lie between two fractions of its height.
  void run(int64_t block, int64_t from, int64_t to, int64_t parts, const std::byte* next) const {
    const int64_t row_block = block / (groups_ * column_blocks_);
    const int64_t first_unit = start_of(row_block % row_blocks_, row_blocks_, band_units_);
    const int64_t units =
        start_of(row_block % row_blocks_ + 1, row_blocks_, band_units_) - first_unit;
    const auto row_at = [&](int64_t part) {
      const int64_t unit = first_unit + ceil_div(units * part, parts);
      return row_block / row_blocks_ * band_rows_ + std::min(unit * unit_rows_, band_rows_);
    };
    const int64_t group = block / column_blocks_ % groups_;
    Piece piece{.row = row_at(from),
                .rows = row_at(to) - row_at(from),
                .column = group * right_.count + block % column_blocks_ * block_columns_,
                .right = columns_of(block),
                .upcoming = next};
    if (piece.rows == 0) {
      return;
    }
    const Tiling& tiling = call_.kernels->tiling;
    if (const auto* convolver = std::get_if<Convolver>(&driver_)) {
      piece.left.data = left_.data + group * convolver->group_step();
      winograd_ ? (*winograd_)(piece, total_rows_) : (*convolver)(piece, total_rows_);
      return;
    }
    const int64_t matrix = piece.row / left_.count;
    const int64_t row = piece.row % left_.count;
    piece.left = left_.part(row, row + piece.rows);
    piece.left.data += offset_of(matrix, batch_, call_.left) * tiling.left_bytes;
    piece.right.data += offset_of(matrix, batch_, call_.right) * tiling.right_bytes;
    std::get<Multiplier>(driver_)(piece, total_rows_);
  }

  /// Where a block's packed columns start, or null.
  [[nodiscard]] const std::byte* panels_of(int64_t block) const {
    return call_.is_packed ? columns_of(block).data : nullptr;
  }

 private:
  /// Inner batch axes that share one right matrix become more rows, where the left strides allow.
  void fold_batch_into_rows() {
    std::size_t rank = batch_.size();
    for (; rank > 0; --rank) {
      const int64_t size = batch_[rank - 1];
      const int64_t step = call_.left.strides[rank - 1] * call_.kernels->tiling.left_bytes;
      if (size == 1) {
        continue;
      }
      if (call_.right.strides[rank - 1] != 0 ||
          (left_.count > 1 && step != left_.count * left_.step)) {
        break;
      }
      left_.step = left_.count == 1 ? step : left_.step;
      left_.count *= size;
    }
    batch_ = batch_.first(rank);
  }

  /// Whether each worker should take all the columns of some rows. Each then reads only its own
  /// part of the larger operand, which it may have just written, and a narrow last block of columns
  /// leaves none of them short of work.
  [[nodiscard]] bool shares_by_rows(int workers) const {
    const bool is_uneven = column_blocks_ <= 2 * workers && right_.count % block_columns_ != 0;
    return call_.is_packed && total_rows_ == band_rows_ && band_units_ >= 4 * workers &&
           (band_rows_ >= right_.count || is_uneven);
  }

  [[nodiscard]] int64_t choose_block_columns(int workers) const {
    const int64_t panel = call_.kernels->tiling.panel_columns;
    const int64_t grain = call_.epilogue ? call_.epilogue->tile_columns : panel;
    const auto* multiplier = std::get_if<Multiplier>(&driver_);
    if (call_.prologue && !multiplier->unpacks_in_registers()) {
      return std::max(call_.prologue->tile_columns, call_.epilogue ? grain : packed_block_columns);
    }
    // Very few rows take several panels at once, which also gives memory several streams to serve.
    const bool takes_many_panels = call_.is_packed && 2 * left_.count <= Tiling::outer_rows;
    // An epilogue that takes several rows at once needs them one tile's width apart.
    const bool may_span_tiles = !call_.epilogue || call_.epilogue->tile_rows == 1;
    if (multiplier != nullptr && may_span_tiles && (multiplier->is_thin() || takes_many_panels)) {
      // A spare block for each worker evens out delays, unless rounding makes the blocks unequal.
      const int64_t each = workers > 1 && right_.count >= 16 * grain * workers ? 2 : 1;
      const int64_t blocks = ceil_div(each * workers, count_of(batch_) * row_blocks_);
      return round_up(ceil_div(right_.count, blocks), grain);
    }
    if (call_.epilogue) {
      return grain;
    }
    if (multiplier == nullptr || call_.is_packed) {
      return round_up(packed_block_columns, panel);
    }
    // Each block reads the whole left operand again, which matters only when that is large.
    const int64_t wanted = std::max(left_.count, packed_block_columns);
    const int64_t widest = std::max(std::min(wanted, multiplier->widest_block()), panel);
    return round_up(ceil_div(right_.count, ceil_div(right_.count, widest)), panel);
  }

  [[nodiscard]] Lines columns_of(int64_t block) const {
    const int64_t first = block % column_blocks_ * block_columns_;
    Lines columns = right_.part(first, std::min(first + block_columns_, right_.count));
    const int64_t group_columns = round_up(right_.count, call_.kernels->tiling.panel_columns);
    columns.data += block / column_blocks_ % groups_ * group_columns * right_.step;
    return columns;
  }

  MatmulCall call_;
  std::span<const int64_t> batch_;
  Lines left_;
  /// Of one group.
  Lines right_;
  int64_t groups_ = 1;
  int64_t total_rows_ = 0;
  std::variant<std::monostate, Multiplier, Convolver> driver_;
  std::optional<Winograd> winograd_;

  int64_t band_rows_ = 1;
  /// Blocks are cut only at multiples of this many rows into their band.
  int64_t unit_rows_ = 1;
  int64_t band_units_ = 1;
  int64_t row_blocks_ = 1;
  int64_t block_columns_ = 1;
  int64_t column_blocks_ = 1;
};

/// The blocks of several jobs, one after another.
class Jobs {
 public:
  Jobs(std::span<const MatmulCall> calls, const BoundedBytes* bounded) {
    for (const MatmulCall& call : calls) {
      if (count_of(call.batch) != 0 && call.m != 0 && call.n != 0) {
        cost_ += jobs_.at(count_++).emplace(call, bounded).cost();
      }
    }
  }

  [[nodiscard]] double cost() const { return cost_; }

  int64_t cut(int workers) {
    for (std::size_t job = 0; job < count_; ++job) {
      jobs_[job].value().cut(workers);
      blocks_ += jobs_[job].value().blocks();
    }
    return blocks_;
  }

  void run(int64_t block, int64_t from, int64_t to, int64_t parts) const {
    const std::byte* next = nullptr;
    if (block + 1 < blocks_) {
      const auto [job, own] = find(block + 1);
      next = job->panels_of(own);
    }
    const auto [job, own] = find(block);
    job->run(own, from, to, parts, next);
  }

 private:
  [[nodiscard]] std::pair<const Job*, int64_t> find(int64_t block) const {
    std::size_t job = 0;
    for (; block >= jobs_[job].value().blocks(); ++job) {
      block -= jobs_[job].value().blocks();
    }
    return {&jobs_[job].value(), block};
  }

  std::array<std::optional<Job>, ir::Matmul::most_joined> jobs_;
  std::size_t count_ = 0;
  int64_t blocks_ = 0;
  double cost_ = 0;
};

}  // namespace

void multiply(std::span<const MatmulCall> calls, int threads) {
  const std::optional<BoundedBytes> bounded = BoundedBytes::split(calls, threads);
  Jobs jobs(calls, bounded ? &*bounded : nullptr);
  const auto cost = static_cast<int64_t>(std::min(jobs.cost(), 1e15));
  const int workers = worker_count(cost, 1, threads);
  const int64_t blocks = jobs.cut(workers);
  if (blocks == 0) {
    return;
  }
  // Each worker gets an equal share, which starts and ends within a block if it must: a block is
  // `workers` parts, and a share is `blocks` of them. An item is what a share holds of one block.
  const int64_t share_items = ceil_div(blocks, workers) + (blocks % workers == 0 ? 0 : 1);
  const auto run_items = [&](int64_t begin, int64_t end, int /*worker*/) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t share_start = item / share_items * blocks;
      const int64_t block = share_start / workers + item % share_items;
      const int64_t from = std::max<int64_t>(share_start - block * workers, 0);
      const int64_t to = std::min<int64_t>(share_start + blocks - block * workers, workers);
      if (from < to) {
        jobs.run(block, from, to, workers);
      }
    }
  };
  const int64_t items = share_items * workers;
  parallel_for(items, ceil_div(cost, items), workers == 1 ? 1 : threads, run_items);
}

}  // namespace frit::runtime
