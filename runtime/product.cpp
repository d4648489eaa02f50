#include "runtime/product.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>
#include <vector>

#include "runtime/microkernels.h"
#include "runtime/threads.h"

namespace frit::runtime {
namespace {

using std::int64_t;
using Kind = MicrokernelShape::Kind;

constexpr int64_t cache_line = 64;
constexpr int64_t first_cache_bytes = 32 * 1024;

// Up to these numbers of rows, packing the right factor costs more than it saves.
constexpr int64_t most_dotted_rows = 32;
constexpr int64_t most_streamed_rows = 12;

/// The depth of a block, such that the lines that one tile reads stay in the first cache.
constexpr int64_t block_depth_bytes = 2048;
/// Processors prefetch along only so many rows at once.
constexpr int64_t streamed_block_depth = 12;

int64_t ceil_div(int64_t dividend, int64_t divisor) {
  return (dividend + divisor - 1) / divisor;
}

/// Where piece `index` starts when `extent` is cut into `pieces` nearly equal ones.
int64_t start_of(int64_t index, int64_t pieces, int64_t extent) {
  return extent / pieces * index + std::min(index, extent % pieces);
}

/// Full tiles, except that the last two share what is left: a thin tile cannot hide FMA latency.
int next_tile_rows(int64_t remaining, int most) {
  if (remaining <= most) {
    return static_cast<int>(remaining);
  }
  return static_cast<int>(std::min<int64_t>(most, ceil_div(remaining, 2)));
}

int64_t second_cache_bytes() {
  static const int64_t bytes = std::max<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 256 * 1024);
  return bytes;
}

/// The thread's room for packed operands, which it keeps for its next product.
std::byte* packing_room(int64_t bytes) {
  struct alignas(cache_line) Line {
    std::byte bytes[cache_line];
  };
  thread_local std::vector<Line> lines;
  lines.resize(std::max<std::size_t>(lines.size(), ceil_div(bytes, cache_line)));
  return reinterpret_cast<std::byte*>(lines.data());
}

/// A factor seen as lines that run along depth: rows of the left one, or columns of the right one.
/// Steps are in bytes.
struct Lines {
  const std::byte* data;
  int64_t count;
  int64_t step;
  int64_t depth_step;

  [[nodiscard]] Lines part(int64_t first, int64_t end) const {
    return {data + first * step, end - first, step, depth_step};
  }
  [[nodiscard]] Lines from_depth(int64_t k) const {
    return {data + k * depth_step, count, step, depth_step};
  }
};

/// The part of one product that one thread does at a time.
struct Block {
  Lines left;
  Lines right;
  int64_t depth;
  std::byte* result;
  int64_t result_step;
  bool accumulate = false;
};

template <int Bytes>
void copy_elements(Lines source, int64_t depth, std::byte* to, int64_t step, int64_t depth_step) {
  for (int64_t line = 0; line < source.count; ++line) {
    for (int64_t k = 0; k < depth; ++k) {
      std::memcpy(to + line * step + k * depth_step,
                  source.data + line * source.step + k * source.depth_step, Bytes);
    }
  }
}

/// Multiplies blocks, in one of three ways.
class BlockMultiplier {
 public:
  enum class Method : std::uint8_t {
    /// Packs the right factor into the second cache, and runs each few rows of the left across it.
    packed,
    /// For few rows: sweeps the right factor where it lies, a few of its rows at a time.
    streamed,
    /// For few rows or columns, when depth is contiguous: dot products, which need no packing.
    dotted,
  };

  /// The method and the depth of blocks settle the order of every sum, so they follow from the
  /// whole product's sizes and strides alone.
  BlockMultiplier(const ProductKernels& kernels, const Block& whole)
      : kernels_(kernels),
        tiling_(kernels.tiling()),
        element_(tiling_.element_bytes),
        method_(choose_method(whole)),
        depth_blocks_(ceil_div(whole.depth, deepest_block(whole))) {}

  [[nodiscard]] int64_t panel_columns() const {
    return method_ == Method::dotted ? Tiling::inner_columns : tiling_.panel_columns();
  }

  [[nodiscard]] int64_t widest_block(const Block& whole) const {
    if (method_ != Method::packed) {
      return whole.right.count;
    }
    const int64_t column_bytes = ceil_div(whole.depth, depth_blocks_) * element_;
    // Each block reads the whole left factor again, which matters only when that is large.
    const int64_t wanted = std::max(whole.left.count, first_cache_bytes / 2 / column_bytes);
    return std::min(wanted, second_cache_bytes() / 2 / column_bytes);
  }

  void operator()(const Block& block) const {
    for (int64_t index = 0, k = 0; index < depth_blocks_; ++index) {
      const int64_t end = start_of(index + 1, depth_blocks_, block.depth);
      const Block layer{block.left.from_depth(k),
                        block.right.from_depth(k),
                        end - k,
                        block.result,
                        block.result_step,
                        index > 0};
      if (method_ == Method::dotted) {
        multiply_by_dots(layer);
      } else {
        multiply_by_tiles(layer);
      }
      k = end;
    }
  }

 private:
  [[nodiscard]] Method choose_method(const Block& whole) const {
    const int64_t rows = whole.left.count;
    const bool is_thin = rows <= most_dotted_rows || 2 * whole.right.count <= tiling_.lanes;
    // Adding up the lanes of each dot product must cost less than the packing that it saves.
    const int64_t least_depth = tiling_.lanes * std::min<int64_t>(rows, whole.right.count);
    if (is_thin && whole.right.depth_step == element_ && whole.depth >= least_depth) {
      return Method::dotted;
    }
    return rows <= most_streamed_rows && whole.right.step == element_ ? Method::streamed
                                                                      : Method::packed;
  }

  [[nodiscard]] int64_t deepest_block(const Block& whole) const {
    int64_t depth = block_depth_bytes / element_;
    if (method_ == Method::dotted) {
      // A single tile of rows reads each column once, and long runs suit memory best.
      depth = whole.left.count <= tiling_.inner_rows ? 8 * depth : depth * 3 / 2;
    } else if (method_ == Method::streamed && whole.right.count * element_ > 8 * cache_line) {
      depth = streamed_block_depth;
    }
    // Rounding errors grow with both the depth of blocks and their number.
    return std::max(depth, static_cast<int64_t>(std::sqrt(whole.depth) / 4));
  }

  void multiply_by_tiles(const Block& block) const {
    const int64_t width = tiling_.panel_columns();
    const int64_t whole_panels = block.right.count / width;
    const int64_t edge_columns = block.right.count % width;
    // The spare line keeps panels from falling on the same cache sets.
    const int64_t panel_size = block.depth * tiling_.panel_bytes() + cache_line;
    const int64_t packed_panels = method_ == Method::packed ? whole_panels : 0;
    std::byte* const packed = packing_room((packed_panels + 2) * panel_size);
    std::byte* const packed_edge = packed + packed_panels * panel_size;
    std::byte* const packed_left = packed_edge + panel_size;

    Strip body{.right = block.right.data,
               .right_panel_step = tiling_.panel_bytes(),
               .right_step = block.right.depth_step,
               .result_step = block.result_step,
               .depth = block.depth,
               .panels = whole_panels,
               .columns = width,
               .accumulate = block.accumulate};
    if (packed_panels > 0) {
      pack(block.right.part(0, whole_panels * width), block.depth, packed, panel_size);
      body.right = packed;
      body.right_panel_step = panel_size;
      body.right_step = tiling_.panel_bytes();
    }
    Strip edge = body;
    if (edge_columns > 0) {
      pack(block.right.part(whole_panels * width, block.right.count), block.depth, packed_edge, 0);
      edge.right = packed_edge;
      edge.right_step = tiling_.panel_bytes();
      edge.panels = 1;
      edge.columns = edge_columns;
    }

    // Rows that take a cache line for each element would not stay in the first cache.
    const bool packs_left = std::abs(block.left.depth_step) > cache_line && whole_panels > 1 &&
                            width >= Tiling::outer_rows;
    for (int64_t row = 0; row < block.left.count;) {
      const int rows = next_tile_rows(block.left.count - row, Tiling::outer_rows);
      Lines left = block.left.part(row, row + rows);
      if (packs_left) {
        pack(left, block.depth, packed_left, 0);
        left = {packed_left, rows, element_, tiling_.panel_bytes()};
      }
      std::byte* const result = block.result + row * block.result_step;
      if (whole_panels > 0) {
        run(shape_for(Kind::outer, rows, width), body, left, result);
      }
      if (edge_columns > 0) {
        run(shape_for(Kind::outer, rows, edge_columns), edge, left,
            result + whole_panels * tiling_.panel_bytes());
      }
      row += rows;
    }
  }

  void multiply_by_dots(Block block) const {
    if (block.left.depth_step == element_) {
      take_dots(block);
      return;
    }
    const Lines left = block.left;
    const int64_t row_bytes = block.depth * element_;
    std::byte* const gathered = packing_room(most_dotted_rows * row_bytes);
    for (int64_t row = 0; row < left.count; row += most_dotted_rows) {
      const Lines rows = left.part(row, std::min(left.count, row + most_dotted_rows));
      gather(rows, block.depth, gathered, row_bytes, element_);
      block.left = {gathered, rows.count, row_bytes, element_};
      take_dots(block);
      block.result += rows.count * block.result_step;
    }
  }

  void take_dots(const Block& block) const {
    constexpr int64_t width = Tiling::inner_columns;
    // With several tiles of rows, each panel serves them all while it is in the first cache.
    const int64_t most_panels = block.left.count <= tiling_.inner_rows ? block.right.count : 1;
    Strip strip{.right_panel_step = width * block.right.step,
                .right_step = block.right.step,
                .result_step = block.result_step,
                .depth = block.depth,
                .accumulate = block.accumulate};
    const bool ragged = block.depth % tiling_.lanes != 0;
    for (int64_t column = 0; column < block.right.count; column += strip.panels * strip.columns) {
      const int64_t remaining = block.right.count - column;
      strip.columns = std::min(width, remaining);
      strip.panels = std::clamp<int64_t>(remaining / width, 1, most_panels);
      strip.right = block.right.data + column * block.right.step;
      // Each tile prefetches two columns that are yet to come.
      strip.upcoming = reinterpret_cast<std::uintptr_t>(strip.right) + strip.right_panel_step;
      for (int64_t row = 0, tile = 0; row < block.left.count; ++tile) {
        const int rows = next_tile_rows(block.left.count - row, tiling_.inner_rows);
        run({Kind::inner, rows, static_cast<int>(strip.columns), ragged}, strip,
            block.left.part(row, row + rows),
            block.result + row * block.result_step + column * element_);
        strip.upcoming += tile < 1 ? 2 * block.right.step : 0;
        row += rows;
      }
    }
  }

  void run(MicrokernelShape shape, Strip& strip, Lines left, std::byte* result) const {
    strip.left = left.data;
    strip.left_row_step = left.step;
    strip.left_depth_step = left.depth_step;
    strip.result = result;
    kernels_[shape](&strip);
  }

  [[nodiscard]] MicrokernelShape shape_for(Kind kind, int rows, int64_t columns) const {
    const auto vectors = static_cast<int>(ceil_div(columns, tiling_.lanes));
    return {kind, rows, vectors, columns % tiling_.lanes != 0};
  }

  /// Packs a number of whole panels, or one partial one.
  void pack(Lines source, int64_t depth, std::byte* packed, int64_t panel_size) const {
    const int64_t columns = std::min<int64_t>(source.count, tiling_.panel_columns());
    Strip strip{.right = source.data,
                .right_panel_step = columns * source.step,
                .result = packed,
                .result_step = panel_size,
                .depth = depth,
                .panels = source.count / columns,
                .columns = columns};
    if (source.step == element_) {
      strip.right_step = source.depth_step;
      kernels_[shape_for(Kind::copy, 1, columns)](&strip);
    } else if (source.depth_step == element_ && depth * element_ >= 16) {
      strip.right_step = source.step;
      kernels_[{Kind::transpose}](&strip);
    } else {
      for (int64_t panel = 0; panel < strip.panels; ++panel) {
        // Stale lanes could hold denormals, which are slow.
        std::memset(packed + panel * panel_size, 0, depth * tiling_.panel_bytes());
        gather(source.part(panel * columns, (panel + 1) * columns), depth,
               packed + panel * panel_size, element_, tiling_.panel_bytes());
      }
    }
  }

  void gather(Lines source, int64_t depth, std::byte* to, int64_t step, int64_t depth_step) const {
    const auto copy = element_ == 4 ? copy_elements<4> : copy_elements<8>;
    copy(source, depth, to, step, depth_step);
  }

  const ProductKernels& kernels_;
  Tiling tiling_;
  int64_t element_;
  Method method_;
  int64_t depth_blocks_;
};

/// How each product of a batch is cut into blocks.
struct Grid {
  int64_t row_blocks = 1;
  int64_t column_blocks = 1;

  [[nodiscard]] int64_t size() const { return row_blocks * column_blocks; }
};

/// Cuts finer than the cache asks for, until the blocks share out evenly, two or more to a worker.
Grid choose_grid(const BlockMultiplier& multiplier, const Block& whole, int64_t products,
                 int64_t workers) {
  const int64_t width = multiplier.panel_columns();
  const int64_t panels = ceil_div(whole.right.count, width);
  const int64_t tiles = ceil_div(whole.left.count, Tiling::outer_rows);
  Grid grid{1, ceil_div(panels, ceil_div(std::max(multiplier.widest_block(whole), width), width))};
  while (workers > 1) {
    const int64_t blocks = products * grid.size();
    if (blocks >= 8 * workers || (blocks >= 2 * workers && blocks % workers == 0)) {
      break;
    }
    // Blocks of rows each pack the same columns, so they are kept tall.
    const bool is_tall =
        whole.left.count / grid.row_blocks > 4 * (whole.right.count / grid.column_blocks);
    if (grid.row_blocks < tiles && (is_tall || grid.column_blocks == panels)) {
      ++grid.row_blocks;
    } else if (grid.column_blocks < panels) {
      ++grid.column_blocks;
    } else {
      break;
    }
  }
  return grid;
}

Lines lines_of(const Factor& factor, int64_t count, int64_t stride, int64_t depth_stride,
               int64_t depth, int64_t element) {
  // The stride of an axis of size 1 means nothing, so it may as well be the convenient one.
  return {factor.data, count, count == 1 ? element : stride * element,
          depth == 1 ? element : depth_stride * element};
}

/// Inner batch axes that share one right matrix become more rows, where the left strides allow.
/// Returns the batch axes that remain.
std::span<const int64_t> fold_batch_into_rows(const ProductCall& call, Lines& left,
                                              int64_t element) {
  std::size_t rank = call.batch.size();
  for (; rank > 0; --rank) {
    const int64_t size = call.batch[rank - 1];
    const int64_t step = call.left.strides[rank - 1] * element;
    if (size == 1) {
      continue;
    }
    if (call.right.strides[rank - 1] != 0 || (left.count > 1 && step != left.count * left.step)) {
      break;
    }
    left.step = left.count == 1 ? step : left.step;
    left.count *= size;
  }
  return call.batch.first(rank);
}

int64_t offset_of(int64_t product, std::span<const int64_t> batch, const Factor& factor) {
  int64_t offset = 0;
  for (std::size_t axis = batch.size(); axis-- > 0;) {
    offset += product % batch[axis] * factor.strides[axis];
    product /= batch[axis];
  }
  return offset;
}

int64_t count_of(std::span<const int64_t> batch) {
  int64_t count = 1;
  for (const int64_t size : batch) {
    count *= size;
  }
  return count;
}

}  // namespace

void multiply(const ProductKernels& kernels, const ProductCall& call, int threads) {
  const Tiling& tiling = kernels.tiling();
  const int64_t element = tiling.element_bytes;
  const int64_t results = count_of(call.batch) * call.rows * call.columns;
  if (results == 0) {
    return;
  }
  if (call.depth == 0) {
    std::memset(call.result, 0, results * element);
    return;
  }

  const auto left_strides = call.left.strides.last<2>();
  const auto right_strides = call.right.strides.last<2>();
  Lines left =
      lines_of(call.left, call.rows, left_strides[0], left_strides[1], call.depth, element);
  Lines right =
      lines_of(call.right, call.columns, right_strides[1], right_strides[0], call.depth, element);
  const std::span<const int64_t> batch = fold_batch_into_rows(call, left, element);
  const Factor* left_factor = &call.left;
  const Factor* right_factor = &call.right;
  // One column lies in memory as one row does, and rows are what the kernels vectorise.
  if (right.count == 1) {
    std::swap(left, right);
    std::swap(left_factor, right_factor);
  }

  const Block whole{left, right, call.depth, call.result, right.count * element};
  const BlockMultiplier multiplier(kernels, whole);
  const int64_t products = count_of(batch);
  // Reading a column costs about as much as a few rows of arithmetic on it.
  const int64_t column_cost = (left.count + 4) * ceil_div(call.depth + tiling.lanes, tiling.lanes);
  const int workers =
      worker_count(products * right.count * left.count, ceil_div(column_cost, left.count), threads);
  const Grid grid = choose_grid(multiplier, whole, products, workers);
  const int64_t width = multiplier.panel_columns();
  const int64_t panels = ceil_div(right.count, width);

  const auto multiply_blocks = [&](int64_t begin, int64_t end, int /*worker*/) {
    for (int64_t index = begin; index < end; ++index) {
      const int64_t product = index / grid.size();
      const int64_t down = index % grid.size() / grid.column_blocks;
      const int64_t across = index % grid.column_blocks;
      const int64_t row = start_of(down, grid.row_blocks, left.count);
      const int64_t column = start_of(across, grid.column_blocks, panels) * width;
      const int64_t end_column = start_of(across + 1, grid.column_blocks, panels) * width;

      Block block = whole;
      block.left = left.part(row, start_of(down + 1, grid.row_blocks, left.count));
      block.right = right.part(column, std::min(end_column, right.count));
      block.left.data += offset_of(product, batch, *left_factor) * element;
      block.right.data += offset_of(product, batch, *right_factor) * element;
      block.result += (product * left.count + row) * whole.result_step + column * element;
      multiplier(block);
    }
  };
  parallel_for(products * grid.size(), column_cost * right.count / grid.size(), threads,
               multiply_blocks);
}

}  // namespace frit::runtime
