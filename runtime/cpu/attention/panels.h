#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "runtime/core/rounding.h"
#include "runtime/core/threads.h"
#include "runtime/cpu/attention/tiles.h"

// What the forward and backward passes of attention have in common.
namespace frit::runtime::attention {

/// The lanes of the widest panel.
inline constexpr int most_lanes = 64;
/// The most keys in a block. A panel's scores for them stay in L1.
inline constexpr std::int64_t block_keys = 132;

template <class Real>
using Line = std::array<Real, most_lanes>;

/// Consecutive rows of a problem. Its rows go token by token, and within a token head by head, so
/// that grouped heads share each read of a key. Idle lanes repeat the last row.
struct Panel {
  std::int64_t first_row = -1;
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

  bool operator==(const KeyRange&) const = default;
  [[nodiscard]] std::int64_t count() const { return end - begin; }

  /// Takes off the first of the fewest blocks that are about equal, in whole tiles. No block
  /// therefore splits a pair of keys.
  KeyRange take_block() {
    constexpr std::int64_t tile = KernelShape::most_rows;
    const std::int64_t share = ceil_div(count(), ceil_div(count(), block_keys));
    const KeyRange block{begin, std::min(begin + round_up(share, tile), end)};
    begin = block.end;
    return block;
  }
};

/// A panel's masks for a block of keys, gathered. Heads usually share them, so they are kept.
template <class Real>
struct GatheredMasks {
  struct Source {
    const std::byte* bias = nullptr;
    const std::byte* allowed = nullptr;
    std::int64_t first_row = -1;
    KeyRange keys;

    bool operator==(const Source&) const = default;
  };

  Source source;
  Scratch<Real> bias;
  Scratch<Real> gate;
};

/// The work on panels of queries, with the keys, values and masks of one problem.
template <class Real>
class Panels : public Tiles<Real> {
 public:
  using Tiles<Real>::bytes;
  using typename Tiles<Real>::Packing;

  /// A line of scores has `pitch` lanes. Keys and values are copied if `packs`, as halves must be.
  Panels(const AttentionKernels& kernels, const AttentionCall& call, std::int64_t pitch, bool packs)
      : Tiles<Real>(kernels),
        call_(call),
        uses_pairs_(kernels.uses_pairs(call.query.dtype)),
        scores_(block_keys, pitch),
        packs_(packs) {
    if (packs) {
      const bool is_backward = call.rules.is_backward;
      packed_keys_ = scratch_for(call.width, along_rows());
      packed_values_ = scratch_for(call.value_width, is_backward ? along_rows() : down_columns());
      if (is_backward && uses_pairs_) {
        paired_keys_ = scratch_for(call.width, down_columns());
      }
    }
  }

 protected:
  using Tiles<Real>::lanes_;
  using Tiles<Real>::panel_lanes_;

  /// The words that so many elements take along the K of a matmul.
  [[nodiscard]] std::int64_t words_in(std::int64_t count) const {
    return uses_pairs_ ? ceil_div(count, 2) : count;
  }
  /// How to pack an operand along whose rows K runs, or down whose columns it does.
  [[nodiscard]] Packing along_rows() const {
    return uses_pairs_ ? Packing::column_pairs : Packing::reals;
  }
  [[nodiscard]] Packing down_columns() const {
    return uses_pairs_ ? Packing::row_pairs : Packing::reals;
  }
  [[nodiscard]] unsigned pairs_flag() const { return flag_if(uses_pairs_, KernelShape::pairs); }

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
      pack_keys_and_values();
    }
  }

  [[nodiscard]] Matrices of_queries(const AttentionCall::Tensor& tensor) const {
    return call_.of_queries(tensor, problem_);
  }

  /// Makes a panel of the rows up to `end_row`, or up to the problem's last.
  void place(Panel& panel, std::int64_t first_row, std::int64_t end_row) const {
    // Every problem has the same panels.
    if (std::exchange(panel.first_row, first_row) == first_row) {
      return;
    }
    panel.count = static_cast<int>(std::min(end_row, call_.rows()) - first_row);
    panel.vectors = static_cast<int>(ceil_div(panel.count, lanes_));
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
  /// weight of 0 times an infinite value is NaN, and so is a NaN score plus a bias of -inf. The
  /// caller checks the queries.
  [[nodiscard]] KeyRange visible_keys(const Panel& panel) const {
    KeyRange range{0, call_.keys};
    if (!may_skip_) {
      return range;
    }
    if (call_.rules.is_causal) {
      range.end = std::min(range.end, panel.tokens[panel.count - 1] + 1);
    }
    if (call_.rules.fill.value_or(excluded<Real>) != excluded<Real>) {
      return range;
    }
    if (call_.allowed) {
      range = trimmed(range, panel, allowed_, false);
    }
    // A score function may give NaN for finite operands, which a bias does not hide.
    if (call_.bias && call_.score_kernel == nullptr) {
      range = bias_.dtype == DType::boolean ? trimmed(range, panel, bias_, false)
                                            : trimmed(range, panel, bias_, excluded<Real>);
    }
    range.begin -= uses_pairs_ ? range.begin % 2 : 0;
    return range;
  }

  /// For each of a block's rows of `left`, a line of its dot products with a gathered panel.
  void multiply_rows(const Matrices& left, KeyRange block, std::int64_t width, const Real* gathered,
                     int vectors, Real* lines) const {
    this->multiply({.left = left.row(block.begin),
                    .left_m_step = left.row_step,
                    .left_k_step = left.column_step,
                    .right = gathered,
                    .right_step = scores_.step(),
                    .result = lines,
                    .result_step = scores_.step(),
                    .k = words_in(width)},
                   block.count(), vectors, pairs_flag());
  }

  /// For each column of `left`, a line of its sums over a block's rows, under the given weights.
  void multiply_columns(const Matrices& left, KeyRange block, std::int64_t width,
                        const Real* weights, int vectors, Real* lines, const Real* kept) const {
    this->multiply({.left = left.row(words_in(block.begin)),
                    .left_m_step = left.column_step,
                    .left_k_step = left.row_step,
                    .right = weights,
                    .right_step = scores_.step(),
                    .result = lines,
                    .result_step = scores_.step(),
                    .kept = kept,
                    .k = words_in(block.count())},
                   width, vectors, pairs_flag());
  }

  /// Gives each of the columns a line of reals, with a lane for each of the panel's rows.
  void gather(const Panel& panel, const Matrices& source, KeyRange columns, Real* lines) const {
    const Rows rows = rows_in(source, panel);
    const bool is_boolean = source.dtype == DType::boolean;
    const std::int64_t span = columns.count() * (is_boolean ? bytes : source.column_step);
    if (source.has_contiguous_rows() && span >= quad_bytes) {
      transpose(panel, rows, columns.begin * source.column_step, columns.count(), lines,
                flag_if(is_boolean, KernelShape::boolean) | this->halves_flag(source));
      return;
    }
    for (std::int64_t column = columns.begin; column < columns.end; ++column) {
      for (int lane = 0; lane < panel.vectors * lanes_; ++lane) {
        lines[lane] = read_real<Real>(rows[lane] + (column * source.column_step), source.dtype);
      }
      lines += scores_.step() / bytes;
    }
  }

  /// The same, for the right operand of `multiply_rows`. With pairs, two columns share a line.
  void gather_words(const Panel& panel, const Matrices& source, std::int64_t width,
                    Real* lines) const {
    if (!uses_pairs_) {
      gather(panel, source, {0, width}, lines);
      return;
    }
    const Rows rows = rows_in(source, panel);
    if (source.has_contiguous_rows() && width % 2 == 0 && width / 2 * bytes >= quad_bytes) {
      transpose(panel, rows, 0, width / 2, lines, 0);
      return;
    }
    for (std::int64_t column = 0; column < width; column += 2) {
      for (int lane = 0; lane < panel.vectors * lanes_; ++lane) {
        const auto bits_at = [&](std::int64_t at) -> std::uint32_t {
          return at < width ? load<std::uint16_t>(rows[lane] + (at * source.column_step)) : 0;
        };
        store(&lines[lane], bits_at(column) | (bits_at(column + 1) << 16));
      }
      lines += scores_.step() / bytes;
    }
  }

  /// The reverse of `gather`, with a factor for each row.
  void scatter(const Panel& panel, Real* lines, std::int64_t columns, const Real* factors,
               const Matrices& target) const {
    const Rows rows = rows_in(target, panel);
    if (target.has_contiguous_rows() && columns >= lanes_) {
      Transposition arguments{.rows = rows.data(),
                              .columns = columns,
                              .vectors = panel.vectors,
                              .packed = lines,
                              .step = scores_.step(),
                              .factors = factors};
      this->run({.kind = KernelShape::Kind::scatter, .flags = this->halves_flag(target)},
                arguments);
      return;
    }
    for (std::int64_t column = 0; column < columns; ++column) {
      for (int lane = 0; lane < panel.count; ++lane) {
        write_real(rows[lane] + (column * target.column_step), target.dtype,
                   lines[lane] * factors[lane]);
      }
      lines += scores_.step() / bytes;
    }
  }

  /// Takes a panel's dot products with a block of keys, from `lane` on in the lines of scores, and
  /// gathers their masks.
  ScoreBlock score(const Panel& panel, const Real* gathered, KeyRange block, int lane,
                   GatheredMasks<Real>& masks) {
    gather_masks(panel, block, masks);
    multiply_rows(keys_, block, call_.width, gathered, panel.vectors, scores_.line() + lane);
    ScoreBlock scores{.scores = scores_.line() + lane,
                      .step = scores_.step(),
                      .count = block.count(),
                      .scale = call_.scale,
                      .bias = masks.bias.line(),
                      .gate = masks.gate.line(),
                      .fill = call_.rules.fill.value_or(0),
                      .unlimited = block.count(),
                      .limits = limits_.data()};
    if (call_.rules.is_causal && panel.tokens[0] + 1 < block.end) {
      scores.unlimited = std::max<std::int64_t>(panel.tokens[0] + 1 - block.begin, 0);
      for (int each = 0; each < panel.vectors * lanes_; ++each) {
        limits_[each] = static_cast<Real>(panel.tokens[each] - block.begin);
      }
    }
    return scores;
  }

  const AttentionCall& call_;
  bool uses_pairs_;
  Matrices queries_;
  Matrices keys_;
  /// The forward pass multiplies the columns of these, and the backward pass the rows.
  Matrices values_;
  /// The keys as the backward pass multiplies their columns.
  Matrices key_columns_;
  Scratch<Real> scores_;
  /// Whether the keys and values are finite, so that those with no weight can be left out.
  bool may_skip_ = false;
  std::int64_t problem_ = -1;

 private:
  using Rows = std::array<std::byte*, most_lanes>;
  static constexpr std::int64_t quad_bytes = 16;

  [[nodiscard]] Scratch<Real> scratch_for(std::int64_t width, Packing packing) const {
    return packing == Packing::row_pairs ? Scratch<Real>::for_rows(words_in(call_.keys), width)
                                         : Scratch<Real>::for_rows(call_.keys, words_in(width));
  }

  void pack_keys_and_values() {
    may_skip_ = std::isfinite(Real(call_.scale));
    const auto packed = [&](const Matrices& source, std::int64_t width, Packing packing,
                            const Scratch<Real>& lines) {
      may_skip_ &= this->pack(source, call_.keys, width, packing, lines.matrix());
      return lines.matrix();
    };
    const bool is_backward = call_.rules.is_backward;
    key_columns_ = is_backward && uses_pairs_
                       ? packed(keys_, call_.width, down_columns(), paired_keys_)
                       : packed_keys_.matrix();
    keys_ = packed(keys_, call_.width, along_rows(), packed_keys_);
    values_ = packed(values_, call_.value_width, is_backward ? along_rows() : down_columns(),
                     packed_values_);
  }

  void gather_masks(const Panel& panel, KeyRange block, GatheredMasks<Real>& masks) const {
    const typename GatheredMasks<Real>::Source source{bias_.data, allowed_.data, panel.first_row,
                                                      block};
    if (std::exchange(masks.source, source) == source) {
      return;
    }
    const auto gather_into = [&](Scratch<Real>& lines, const Matrices& mask) {
      if (lines.line() == nullptr) {
        lines = Scratch<Real>(std::min(block_keys, call_.keys), scores_.step() / bytes);
      }
      gather(panel, mask, block, lines.line());
    };
    if (call_.bias) {
      gather_into(masks.bias, bias_);
    }
    if (call_.allowed) {
      gather_into(masks.gate, allowed_);
    }
  }

  void transpose(const Panel& panel, const Rows& rows, std::int64_t offset, std::int64_t columns,
                 Real* lines, unsigned flags) const {
    Transposition arguments{.rows = rows.data(),
                            .offset = offset,
                            .columns = columns,
                            .vectors = panel.vectors,
                            .packed = lines,
                            .step = scores_.step()};
    this->run({.kind = KernelShape::Kind::gather, .flags = flags}, arguments);
  }

  [[nodiscard]] Rows rows_in(const Matrices& matrices, const Panel& panel) const {
    Rows rows;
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
    for (int lane = 0; lane < panel.count && seen != range; ++lane) {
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

  Matrices bias_;
  Matrices allowed_;
  Line<Real> limits_{};
  bool packs_;
  Scratch<Real> packed_keys_;
  Scratch<Real> packed_values_;
  Scratch<Real> paired_keys_;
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
