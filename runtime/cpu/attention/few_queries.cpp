// Attention with too few rows to fill a vector, as when a model generates a token. The lanes run
// along the width and the keys instead, and keys and values are read once, where they lie.

#include <array>
#include <atomic>
#include <numeric>
#include <vector>

#include "runtime/core/rounding.h"
#include "runtime/core/threads.h"
#include "runtime/cpu/attention/tiles.h"

namespace frit::runtime {
namespace attention {
namespace {

/// The lanes of the widest vector.
constexpr int most_lanes = 16;
constexpr std::int64_t most_block_keys = 128;

/// With more rows than this, a panel of queries is faster.
constexpr int most_rows_for(int lanes) {
  return lanes * 5 / 8;
}

/// An item is all rows of a problem against one block of keys, so even one head is shared among
/// threads. It leaves a *partial* for each row, which is attention over that block before it is
/// normalised. Whoever finishes a problem's last block merges its partials, always in one order.
template <class Real>
class FewQueries : Tiles<Real> {
 public:
  FewQueries(const AttentionKernels& kernels, const AttentionCall& call)
      : Tiles<Real>(kernels),
        call_(call),
        rows_(static_cast<int>(call.rows())),
        block_keys_(round_up(ceil_div(call.keys, ceil_div(call.keys, most_block_keys)), lanes_)),
        blocks_(ceil_div(call.keys, block_keys_)),
        partials_(call.problems() * blocks_ * rows_, call.value_width + (2 * lanes_)),
        finished_blocks_(call.problems()) {}

  void attend(int threads) {
    // Each multiplication waits for a load of its own.
    const auto cost = static_cast<std::int64_t>(2 * cost_of(call_, rows_, block_keys_, lanes_));
    const auto perform = [this](std::int64_t begin, std::int64_t end, int /*worker*/) {
      for (std::int64_t item = begin; item < end; ++item) {
        const std::int64_t problem = item / blocks_;
        attend_block(problem, item % blocks_);
        if (++finished_blocks_[problem] == blocks_) {
          merge(problem);
        }
      }
    };
    parallel_for(call_.problems() * blocks_, cost, threads, perform);
  }

 private:
  using Tiles<Real>::bytes;
  using Tiles<Real>::kernels_;
  using Tiles<Real>::lanes_;
  static constexpr int most_rows = most_rows_for(most_lanes);
  using Line = std::array<Real, most_block_keys>;
  using Vector = std::array<Real, most_lanes>;
  using Scores = std::array<Line, most_rows>;

  struct Block {
    std::int64_t problem;
    std::int64_t begin;
    std::int64_t count;
  };

  /// A block's part of one row of a mask, as reals. Heads usually share it.
  class MaskLine {
   public:
    const Real* read(const Matrices& mask, const std::byte* row, const Block& block) {
      if (std::exchange(row_, row) == row) {
        return line_.data();
      }
      const std::byte* source = row + (block.begin * mask.column_step);
      if (!mask.has_contiguous_rows()) {
        for (std::int64_t key = 0; key < block.count; ++key) {
          line_[key] = read_real<Real>(source + (key * mask.column_step), mask.dtype);
        }
      } else if (mask.dtype == DType::boolean) {
#pragma omp simd
        for (std::int64_t key = 0; key < block.count; ++key) {
          line_[key] = read_real<Real>(source + key, DType::boolean);
        }
      } else {
        std::memcpy(line_.data(), source, block.count * bytes);
      }
      std::fill(line_.begin() + block.count, line_.end(), 0);
      return line_.data();
    }

   private:
    const std::byte* row_ = nullptr;
    alignas(allocation_alignment) Line line_;
  };

  /// A partial has the accumulators, then a vector with the greatest score in every lane, and then
  /// a vector whose lanes add up to the sum of the weights.
  [[nodiscard]] std::int64_t partial_of(std::int64_t problem, std::int64_t block, int row) const {
    return (((problem * blocks_) + block) * rows_) + row;
  }
  [[nodiscard]] Real* peaks_of(std::int64_t partial) const {
    return partials_.line(partial) + call_.value_width;
  }
  [[nodiscard]] Real* totals_of(std::int64_t partial) const { return peaks_of(partial) + lanes_; }

  [[nodiscard]] std::byte* row_in(const Matrices& matrices, int row) const {
    return matrices.row(row / call_.group) + (row % call_.group * matrices.head_step);
  }

  struct PrefetchOffsets {
    std::int64_t from_keys;
    std::int64_t from_values;
  };

  /// Reading a block's keys prefetches its values, and reading those prefetches the next keys. If
  /// the two are laid out differently, each prefetches its own next block.
  [[nodiscard]] PrefetchOffsets prefetch_offsets(const Block& block) const {
    const Matrices keys = call_.of_keys(call_.key, block.problem);
    const Matrices values = call_.of_keys(call_.value, block.problem);
    if (keys.row_step != values.row_step || call_.width != call_.value_width) {
      return {block.count * keys.row_step, block.count * values.row_step};
    }
    const auto distance = [](const std::byte* from, const std::byte* to) {
      return reinterpret_cast<std::intptr_t>(to) - reinterpret_cast<std::intptr_t>(from);
    };
    const std::int64_t end = block.begin + block.count;
    const std::byte* next_keys =
        end < call_.keys ? keys.row(end)
                         : call_.of_keys(call_.key, (block.problem + 1) % call_.problems()).data;
    return {distance(keys.data, values.data), distance(values.row(block.begin), next_keys)};
  }

  void attend_block(std::int64_t problem, std::int64_t number) const {
    const std::int64_t begin = number * block_keys_;
    const Block block{problem, begin, std::min(block_keys_, call_.keys - begin)};
    const std::int64_t first_partial = partial_of(problem, number, 0);
    alignas(allocation_alignment) Scores scores;
    take_dot_products(block, scores);
    weigh(block, scores, first_partial);
    const Matrices values = call_.of_keys(call_.value, problem);
    this->multiply_panels({.left = reinterpret_cast<const std::byte*>(scores.data()),
                           .left_m_step = sizeof(Line),
                           .left_k_step = bytes,
                           .right = values.row(begin),
                           .right_step = values.row_step,
                           .result = partials_.line(first_partial),
                           .result_step = partials_.step(),
                           .k = block.count,
                           .prefetch_offset = prefetch_offsets(block).from_values},
                          rows_, call_.value_width,
                          this->halves_flag(values) | KernelShape::streams);
  }

  void take_dot_products(const Block& block, Scores& scores) const {
    const Matrices queries = call_.of_queries(call_.query, block.problem);
    const Matrices keys = call_.of_keys(call_.key, block.problem);
    std::array<std::byte*, most_rows> query_rows{};
    for (int row = 0; row < rows_; ++row) {
      query_rows[row] = row_in(queries, row);
      // The lanes past the last key are read, if only to be ignored.
      std::fill(scores[row].begin() + block.count,
                scores[row].begin() + round_up(block.count, lanes_), 0);
    }
    const bool takes_pairs = kernels_.uses_pairs(queries.dtype) && call_.width % (2 * lanes_) == 0;
    const unsigned widening =
        this->halves_flag(keys) | flag_if(queries.dtype != keys.dtype, KernelShape::real_queries);
    for (int row = 0; row < rows_; row += kernels_.panel_vectors()) {
      KeyDots dots{.queries = &query_rows[row],
                   .keys = keys.row(block.begin),
                   .key_step = keys.row_step,
                   .count = block.count,
                   .width = call_.width / (takes_pairs ? 2 * lanes_ : lanes_),
                   .scores = scores[row].data(),
                   .scores_step = sizeof(Line),
                   .prefetch_offset = prefetch_offsets(block).from_keys};
      this->run({.kind = KernelShape::Kind::dots,
                 .width = std::min(rows_ - row, kernels_.panel_vectors()),
                 .flags = takes_pairs ? unsigned{KernelShape::pairs} : widening},
                dots);
    }
  }

  /// Turns the dot products into weights, and gives the partials their peaks and totals.
  void weigh(const Block& block, Scores& scores, std::int64_t first_partial) const {
    const Matrices bias = call_.of_queries(call_.bias, block.problem);
    const Matrices allowed = call_.of_queries(call_.allowed, block.problem);
    MaskLine bias_line;
    MaskLine gate_line;
    for (int row = 0; row < rows_; ++row) {
      const std::int64_t end = call_.rules.is_causal ? (row / call_.group) + 1 : call_.keys;
      const std::int64_t visible = std::clamp<std::int64_t>(end - block.begin, 0, block.count);
      // For each lane, the last vector in which it has a visible key.
      const std::int64_t whole_vectors = visible / lanes_;
      Vector limits;
      limits.fill(static_cast<Real>(whole_vectors - 1));
      std::fill_n(limits.begin(), visible % lanes_, static_cast<Real>(whole_vectors));
      Real* peaks = peaks_of(first_partial + row);
      Real* totals = totals_of(first_partial + row);
      std::fill_n(peaks, lanes_, excluded<Real>);
      std::fill_n(totals, lanes_, 0);
      Vector unused;
      ScoreBlock arguments{
          .scores = scores[row].data(),
          .step = lanes_ * bytes,
          .count = ceil_div(block.count, lanes_),
          .scale = call_.scale,
          .bias = call_.bias ? bias_line.read(bias, row_in(bias, row), block) : nullptr,
          .gate = call_.allowed ? gate_line.read(allowed, row_in(allowed, row), block) : nullptr,
          .fill = call_.rules.fill.value_or(0),
          .unlimited = whole_vectors,
          .limits = limits.data(),
          .peaks = peaks,
          .totals = totals,
          .kept = unused.data()};
      const unsigned flags = mask_flags(call_) | KernelShape::single;
      this->run({.kind = KernelShape::Kind::softmax, .flags = flags}, arguments);
    }
  }

  void merge(std::int64_t problem) const {
    const Matrices results = call_.of_queries(call_.result, problem);
    for (int row = 0; row < rows_; ++row) {
      Real peak = excluded<Real>;
      for (std::int64_t block = 0; block < blocks_; ++block) {
        peak = std::max(peak, *peaks_of(partial_of(problem, block, row)));
      }
      // Each block's peak gives way to the factor of its accumulators.
      Real total = 0;
      for (std::int64_t block = 0; block < blocks_; ++block) {
        const std::int64_t partial = partial_of(problem, block, row);
        Real& factor = *peaks_of(partial);
        factor = factor == excluded<Real> ? 0 : std::exp(factor - peak);
        total += factor * std::reduce(totals_of(partial), totals_of(partial) + lanes_);
      }
      for (std::int64_t block = 0; block < blocks_; ++block) {
        *peaks_of(partial_of(problem, block, row)) *= normalizer(call_, total);
      }
      const std::int64_t first = partial_of(problem, 0, row);
      this->multiply_panels({.left = reinterpret_cast<const std::byte*>(peaks_of(first)),
                             .left_m_step = bytes,
                             .left_k_step = rows_ * partials_.step(),
                             .right = partials_.line(first),
                             .right_step = rows_ * partials_.step(),
                             .result = partials_.line(first),
                             .k = blocks_},
                            1, call_.value_width, 0);
      Matrices target = results;
      target.data = row_in(results, row);
      this->unpack(partials_.matrix(first), 1, call_.value_width, target);
      store_statistics(call_, peak, total, [&](const AttentionCall::Tensor& column) {
        return row_in(call_.of_queries(column, problem), row);
      });
    }
  }

  const AttentionCall& call_;
  int rows_;
  std::int64_t block_keys_;
  std::int64_t blocks_;
  Scratch<Real> partials_;
  std::vector<std::atomic<std::int64_t>> finished_blocks_;
};

}  // namespace
}  // namespace attention

bool has_few_queries(const AttentionKernels& kernels, const AttentionCall& call) {
  const auto lanes =
      kernels.target.vector_bytes / static_cast<int>(size_of(ir::widened(kernels.dtype)));
  const auto is_whole = [&](const AttentionCall::Tensor& tensor, std::int64_t width) {
    return tensor.steps.back() == static_cast<std::int64_t>(size_of(tensor.dtype)) &&
           width % lanes == 0;
  };
  return call.rows() <= attention::most_rows_for(lanes) && call.keys > 0 && !call.blocks &&
         is_whole(call.query, call.width) && is_whole(call.key, call.width) &&
         is_whole(call.value, call.value_width);
}

void attend_few_queries(const AttentionKernels& kernels, const AttentionCall& call, int threads) {
  if (kernels.dtype == DType::f64) {
    attention::FewQueries<double>(kernels, call).attend(threads);
  } else {
    attention::FewQueries<float>(kernels, call).attend(threads);
  }
}

}  // namespace frit::runtime
