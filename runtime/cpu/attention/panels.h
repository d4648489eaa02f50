#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/core/allocator.h"
#include "runtime/core/threads.h"
#include "runtime/cpu/attention/call.h"
#include "runtime/cpu/attention/kernels.h"

// What the forward and backward passes of attention have in common.
namespace frit::runtime::attention {

using KernelShape = AttentionKernelShape;

/// The lanes of the widest panel.
inline constexpr int most_lanes = 64;
/// The most keys in a block. A panel's scores for them stay in L1.
inline constexpr std::int64_t block_keys = 132;

template <class Real>
using Line = std::array<Real, most_lanes>;

constexpr std::int64_t divide_up(std::int64_t count, std::int64_t step) {
  return (count + step - 1) / step;
}

constexpr unsigned flag_if(bool holds, unsigned flag) {
  return holds ? flag : 0;
}

template <class Real>
Real read_real(const std::byte* address) {
  Real value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

template <class Real>
void write_real(std::byte* address, Real value) {
  std::memcpy(address, &value, sizeof value);
}

/// Uninitialised lines of `pitch` elements.
template <class Real>
class Scratch {
 public:
  Scratch() = default;
  Scratch(std::int64_t lines, std::int64_t pitch)
      : memory_(allocate((ir::SymInt(lines) * pitch * sizeof(Real)).constant())), pitch_(pitch) {}

  [[nodiscard]] Real* line(std::int64_t number = 0) const {
    return reinterpret_cast<Real*>(memory_.get()) + (number * pitch_);
  }
  [[nodiscard]] std::int64_t step() const { return pitch_ * sizeof(Real); }
  [[nodiscard]] Matrices matrix() const { return {memory_.get(), 0, step(), sizeof(Real)}; }
  void clear(std::int64_t lines) const { std::fill(line(), line(lines), 0); }

  /// An odd number of cache lines apart, rows spread over all of the cache's sets.
  static Scratch for_rows(std::int64_t rows, std::int64_t columns) {
    constexpr std::int64_t cache_line = 64 / sizeof(Real);
    return {rows, (divide_up(columns, cache_line) | 1) * cache_line};
  }

 private:
  std::shared_ptr<std::byte> memory_;
  std::int64_t pitch_ = 0;
};

/// Consecutive rows of a problem. Its rows go token by token, and within a token head by head, so
/// that grouped heads share each read of a key. Idle lanes repeat the last row.
struct Panel {
  int count = 0;
  int vectors = 0;
  std::array<std::int64_t, most_lanes> tokens;
  std::array<std::int64_t, most_lanes> heads;

  [[nodiscard]] std::byte* row_in(const Matrices& matrices, int lane) const {
    return matrices.data + (heads[lane] * matrices.head_step) + (tokens[lane] * matrices.row_step);
  }
};

struct KeyRange {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  [[nodiscard]] std::int64_t count() const { return end - begin; }

  /// Takes off the first of the fewest blocks that are about equal, in whole tiles.
  KeyRange take_block() {
    constexpr std::int64_t tile = KernelShape::most_rows;
    const std::int64_t share = divide_up(count(), divide_up(count(), block_keys));
    const KeyRange block{begin, std::min(begin + (divide_up(share, tile) * tile), end)};
    begin = block.end;
    return block;
  }
};

/// The microkernels, for any sizes and strides, with the keys, values and masks of one problem.
template <class Real>
class Panels {
 public:
  static constexpr Real excluded = -std::numeric_limits<Real>::infinity();
  static constexpr std::int64_t bytes = sizeof(Real);

  static int lanes_of(const AttentionKernels& kernels) {
    return kernels.target.vector_bytes / static_cast<int>(bytes);
  }
  /// A tile's sums take three quarters of the registers.
  static int panel_lanes_of(const AttentionKernels& kernels) {
    return kernels.target.vector_registers() / 8 * lanes_of(kernels);
  }

  /// A line of scores has `pitch` lanes. Keys and values are copied if `packs`.
  Panels(const AttentionKernels& kernels, const AttentionCall& call, std::int64_t pitch, bool packs)
      : call_(call),
        lanes_(lanes_of(kernels)),
        panel_lanes_(panel_lanes_of(kernels)),
        scores_(block_keys, pitch),
        bias_lines_(call.bias ? Scratch<Real>(block_keys, pitch) : Scratch<Real>()),
        gate_lines_(call.allowed ? Scratch<Real>(block_keys, pitch) : Scratch<Real>()),
        kernels_(kernels),
        packs_(packs) {
    if (packs) {
      packed_keys_ = Scratch<Real>::for_rows(call.keys, call.width);
      packed_values_ = Scratch<Real>::for_rows(call.keys, call.value_width);
    }
  }

 protected:
  void select(std::int64_t problem) {
    if (std::exchange(problem_, problem) == problem) {
      return;
    }
    queries_ = call_.of_queries(call_.query, problem);
    keys_ = call_.of_keys(call_.key, problem);
    values_ = call_.of_keys(call_.value, problem);
    bias_ = call_.of_queries(call_.bias, problem);
    allowed_ = call_.of_queries(call_.allowed, problem);
    if (packs_) {
      const bool has_finite_keys = copy(keys_, call_.keys, call_.width, packed_keys_, 0);
      const bool has_finite_values =
          copy(values_, call_.keys, call_.value_width, packed_values_, 0);
      may_skip_ = has_finite_keys && has_finite_values && std::isfinite(Real(call_.scale));
      keys_ = packed_keys_.matrix();
      values_ = packed_values_.matrix();
    }
  }

  [[nodiscard]] Matrices of_queries(const AttentionCall::Tensor& tensor) const {
    return call_.of_queries(tensor, problem_);
  }

  void place(Panel& panel, std::int64_t first_row) const {
    panel.count = static_cast<int>(std::min<std::int64_t>(call_.rows() - first_row, panel_lanes_));
    panel.vectors = static_cast<int>(divide_up(panel.count, lanes_));
    std::int64_t token = first_row / call_.group;
    std::int64_t head = first_row % call_.group;
    for (int lane = 0; lane < panel.vectors * lanes_; ++lane) {
      panel.tokens[lane] = token;
      panel.heads[lane] = head;
      if (lane + 1 < panel.count && ++head == call_.group) {
        head = 0;
        ++token;
      }
    }
  }

  /// The keys that may get weight. The others can be skipped only where all is finite, since a
  /// weight of 0 times an infinite value is NaN, and so is a NaN score plus a bias of -inf.
  [[nodiscard]] KeyRange visible_keys(const Panel& panel, bool has_finite_queries) const {
    KeyRange range{0, call_.keys};
    if (!may_skip_ || !has_finite_queries) {
      return range;
    }
    if (call_.rules.is_causal) {
      range.end = std::min(range.end, panel.tokens[panel.count - 1] + 1);
    }
    if (call_.rules.fill.value_or(excluded) != excluded) {
      return range;
    }
    if (call_.allowed) {
      range = trimmed(range, panel, allowed_, false);
    }
    if (call_.bias) {
      range = has_boolean_bias() ? trimmed(range, panel, bias_, false)
                                 : trimmed(range, panel, bias_, excluded);
    }
    return range;
  }

  template <class Arguments>
  void run(KernelShape shape, Arguments& arguments) const {
    kernels_.table[shape](&arguments);
  }

  /// For any number of rows. Tiles of few rows wait on their sums, so a short rest is evened out.
  void multiply(ProductTiles tiles, std::int64_t rows, int vectors) const {
    constexpr int full = KernelShape::most_rows;
    const unsigned flags = tiles.left_row_step == bytes ? unsigned{KernelShape::adjacent_rows}
                                                        : flag_if(tiles.left_depth_step == bytes,
                                                                  KernelShape::adjacent_depth);
    const auto take = [&](std::int64_t count, int height) {
      if (count > 0 && height > 0) {
        tiles.tiles = count;
        run({.kind = KernelShape::Kind::products, .rows = height, .width = vectors, .flags = flags},
            tiles);
        tiles.left += count * height * tiles.left_row_step;
        tiles.result = static_cast<std::byte*>(tiles.result) + (count * height * tiles.result_step);
      }
    };
    const bool is_evened = rows > full && rows % full != 0 && rows % full <= full / 2;
    const auto rest = static_cast<int>(rows % full) + (is_evened ? full : 0);
    take((rows - rest) / full, full);
    take(1, is_evened ? rest / 2 : 0);
    take(1, is_evened ? rest - (rest / 2) : rest);
  }

  /// For each of a block's rows of `left`, a line of its dot products with a gathered panel.
  void multiply_rows(const Matrices& left, KeyRange block, std::int64_t width, const Real* gathered,
                     int vectors, Real* lines) const {
    multiply({.left = left.data + (block.begin * left.row_step),
              .left_row_step = left.row_step,
              .left_depth_step = left.column_step,
              .right = gathered,
              .right_step = scores_.step(),
              .result = lines,
              .result_step = scores_.step(),
              .depth = width},
             block.count(), vectors);
  }

  /// For each column of `left`, a line of its sums over a block's rows, under the given weights.
  void multiply_columns(const Matrices& left, KeyRange block, std::int64_t width,
                        const Real* weights, int vectors, Real* lines, const Real* kept) const {
    multiply({.left = left.data + (block.begin * left.row_step),
              .left_row_step = left.column_step,
              .left_depth_step = left.row_step,
              .right = weights,
              .right_step = scores_.step(),
              .result = lines,
              .result_step = scores_.step(),
              .kept = kept,
              .depth = block.count()},
             width, vectors);
  }

  static Real read_mask(const std::byte* address, bool is_boolean) {
    if (is_boolean) {
      return *address == std::byte{0} ? excluded : 0;
    }
    return read_real<Real>(address);
  }

  /// Gives each of the columns a line, with a lane for each of the panel's rows.
  void gather(const Panel& panel, const Matrices& source, KeyRange columns, Real* lines,
              bool is_boolean = false) const {
    const auto rows = rows_in(source, panel);
    if (source.column_step == (is_boolean ? 1 : bytes) && columns.count() * bytes >= 16) {
      Transposition arguments{.rows = rows.data(),
                              .offset = columns.begin * source.column_step,
                              .columns = columns.count(),
                              .vectors = panel.vectors,
                              .packed = lines,
                              .step = scores_.step()};
      run({.kind = KernelShape::Kind::gather, .flags = flag_if(is_boolean, KernelShape::boolean)},
          arguments);
      return;
    }
    for (std::int64_t column = columns.begin; column < columns.end; ++column) {
      for (int lane = 0; lane < panel.vectors * lanes_; ++lane) {
        lines[lane] = read_mask(rows[lane] + (column * source.column_step), is_boolean);
      }
      lines += scores_.step() / bytes;
    }
  }

  /// The reverse, with a factor for each row.
  void scatter(const Panel& panel, Real* lines, std::int64_t columns, const Real* factors,
               const Matrices& target) const {
    const auto rows = rows_in(target, panel);
    if (target.column_step == bytes && columns >= lanes_) {
      Transposition arguments{.rows = rows.data(),
                              .columns = columns,
                              .vectors = panel.vectors,
                              .packed = lines,
                              .step = scores_.step(),
                              .factors = factors};
      run({.kind = KernelShape::Kind::scatter}, arguments);
      return;
    }
    for (std::int64_t column = 0; column < columns; ++column) {
      for (int lane = 0; lane < panel.count; ++lane) {
        write_real(rows[lane] + (column * target.column_step), lines[lane] * factors[lane]);
      }
      lines += scores_.step() / bytes;
    }
  }

  /// Pads each row with zeros to whole vectors, and returns whether all elements are finite.
  bool copy(const Matrices& source, std::int64_t rows, std::int64_t columns,
            const Scratch<Real>& target, std::int64_t first_line) const {
    if (source.column_step == bytes) {
      RowCopy arguments{.source = source.data,
                        .source_step = source.row_step,
                        .target = target.line(first_line),
                        .target_step = target.step(),
                        .rows = rows,
                        .columns = columns};
      const unsigned flags = flag_if(columns % lanes_ != 0, KernelShape::ragged);
      run({.kind = KernelShape::Kind::copy, .flags = flags}, arguments);
      return arguments.is_finite != 0;
    }
    bool is_finite = true;
    for (std::int64_t row = 0; row < rows; ++row) {
      Real* line = target.line(first_line + row);
      for (std::int64_t column = 0; column < columns; ++column) {
        line[column] =
            read_real<Real>(source.data + (row * source.row_step) + (column * source.column_step));
        is_finite &= std::isfinite(line[column]);
      }
      std::fill(line + columns, line + (divide_up(columns, lanes_) * lanes_), 0);
    }
    return is_finite;
  }

  /// The scores of a block, from `lane` on in their lines, with the masks that need no gathering.
  [[nodiscard]] ScoreBlock block_at(int lane, std::int64_t count) const {
    return {.scores = scores_.line() + lane,
            .step = scores_.step(),
            .count = count,
            .scale = call_.scale,
            .bias = bias_lines_.line(),
            .gate = gate_lines_.line(),
            .fill = call_.rules.fill.value_or(0),
            .unlimited = count,
            .limits = limits_.data()};
  }

  /// Takes a panel's dot products with a block of keys, and gathers their masks.
  ScoreBlock score(const Panel& panel, const Real* gathered, KeyRange block, int lane) {
    multiply_rows(keys_, block, call_.width, gathered, panel.vectors, scores_.line() + lane);
    ScoreBlock scores = block_at(lane, block.count());
    if (call_.bias) {
      gather(panel, bias_, block, bias_lines_.line(), has_boolean_bias());
    }
    if (call_.allowed) {
      gather(panel, allowed_, block, gate_lines_.line(), true);
    }
    if (call_.rules.is_causal && panel.tokens[0] + 1 < block.end) {
      scores.unlimited = std::max<std::int64_t>(panel.tokens[0] + 1 - block.begin, 0);
      for (int each = 0; each < panel.vectors * lanes_; ++each) {
        limits_[each] = static_cast<Real>(panel.tokens[each] - block.begin);
      }
    }
    return scores;
  }

  [[nodiscard]] bool has_boolean_bias() const {
    return call_.rules.bias == ir::Attention::Rules::Bias::boolean;
  }
  [[nodiscard]] unsigned mask_flags() const {
    return flag_if(bool(call_.bias), KernelShape::has_bias) |
           flag_if(bool(call_.allowed), KernelShape::has_gate);
  }

  const AttentionCall& call_;
  int lanes_;
  int panel_lanes_;
  Matrices queries_;
  Matrices keys_;
  Matrices values_;
  Matrices bias_;
  Matrices allowed_;
  Scratch<Real> scores_;
  Scratch<Real> bias_lines_;
  Scratch<Real> gate_lines_;
  Line<Real> limits_{};

 private:
  [[nodiscard]] auto rows_in(const Matrices& matrices, const Panel& panel) const {
    std::array<std::byte*, most_lanes> rows;
    for (int lane = 0; lane < panel.vectors * lanes_; ++lane) {
      rows[lane] = panel.row_in(matrices, lane);
    }
    return rows;
  }

  /// The range without the keys at its ends for which all of the panel's mask is `hidden`.
  template <class Element>
  [[nodiscard]] KeyRange trimmed(KeyRange range, const Panel& panel, const Matrices& mask,
                                 Element hidden) const {
    constexpr std::int64_t stride = 32 / sizeof(Element);
    std::array<Element, stride> pattern;
    pattern.fill(hidden);
    const bool is_contiguous = mask.column_step == sizeof(Element);
    KeyRange seen{range.end, range.begin};
    for (int lane = 0; lane < panel.count; ++lane) {
      // The last row of a causal mask sees the most, and the first of a window the earliest.
      const std::byte* row = panel.row_in(mask, lane == 0 ? panel.count - 1 : lane - 1);
      const auto are_hidden = [&](std::int64_t key, std::int64_t count) {
        return std::memcmp(row + (key * mask.column_step), &pattern, count * sizeof(Element)) == 0;
      };
      std::int64_t end = range.end;
      while (is_contiguous && end - stride >= seen.end && are_hidden(end - stride, stride)) {
        end -= stride;
      }
      while (end > seen.end && are_hidden(end - 1, 1)) {
        --end;
      }
      seen.end = end;
      std::int64_t begin = range.begin;
      while (is_contiguous && begin + stride <= seen.begin && are_hidden(begin, stride)) {
        begin += stride;
      }
      while (begin < seen.begin && are_hidden(begin, 1)) {
        ++begin;
      }
      seen.begin = begin;
    }
    return {std::min(seen.begin, seen.end), seen.end};
  }

  const AttentionKernels& kernels_;
  bool packs_;
  bool may_skip_ = false;
  std::int64_t problem_ = -1;
  Scratch<Real> packed_keys_;
  Scratch<Real> packed_values_;
};

/// Calls `worker.perform(item)` for each item, with a `Worker(arguments...)` for each thread.
template <class Worker, class... Arguments>
void share_out(std::int64_t items, double item_cost, int threads, const Arguments&... arguments) {
  const auto cost = static_cast<std::int64_t>(std::min(item_cost, 1e15));
  std::vector<std::unique_ptr<Worker>> workers(worker_count(items, cost, threads));
  parallel_for(items, cost, threads, [&](std::int64_t begin, std::int64_t end, int number) {
    if (!workers[number]) {
      workers[number] = std::make_unique<Worker>(arguments...);
    }
    for (std::int64_t item = begin; item < end; ++item) {
      workers[number]->perform(item);
    }
  });
}

}  // namespace frit::runtime::attention
