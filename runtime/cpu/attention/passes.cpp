// The forward and backward passes of attention. Forward, each query keeps a running maximum of its
// scores, and rescales its sums whenever a block of keys raises that.

#include <numeric>

#include "runtime/cpu/attention/panels.h"

namespace frit::runtime {
namespace attention {
namespace {

/// The panels that take turns at a block of keys, while it is in cache.
constexpr std::int64_t panels_per_item = 4;
/// The fewest rows over which the backward pass sums before it adds to a key's gradient.
constexpr int least_backward_rows = 32;

/// The softmax of each lane so far.
template <class Real>
struct Running {
  Line<Real> peaks;
  Line<Real> totals;
  Line<Real> kept;

  void reset(int lanes) {
    std::fill_n(peaks.begin(), lanes, Panels<Real>::excluded);
    std::fill_n(totals.begin(), lanes, 0);
  }

  ScoreBlock with(ScoreBlock block) {
    block.peaks = peaks.data();
    block.totals = totals.data();
    block.kept = kept.data();
    return block;
  }
};

/// What turns a query's sums into its result.
template <class Real>
Real normalizer(const AttentionCall& call, Real total) {
  return total == 0 && (call.rules.zeroes_masked_rows || call.keys == 0) ? 0 : 1 / total;
}

template <class Real>
Real log_total(Real peak, Real total) {
  return total == 0 ? 0 : peak + std::log(total);
}

/// An item is a few panels of one problem.
template <class Real>
class Forward : Panels<Real> {
 public:
  Forward(const AttentionKernels& kernels, const AttentionCall& call, std::int64_t item_rows)
      : Panels<Real>(kernels, call, Panels<Real>::panel_lanes_of(kernels),
                     call.rows() > Panels<Real>::panel_lanes_of(kernels)),
        item_rows_(item_rows),
        lines_(panels_per_item * (call.width + call.value_width), panel_lanes_) {}

  void perform(std::int64_t item) {
    const std::int64_t items_per_problem = divide_up(call_.rows(), item_rows_);
    this->select(item / items_per_problem);
    const std::int64_t first_row = item % items_per_problem * item_rows_;
    const std::int64_t rows = std::min(item_rows_, call_.rows() - first_row);
    const std::span tasks(tasks_.data(), divide_up(rows, panel_lanes_));
    for (std::int64_t number = 0; number < std::ssize(tasks); ++number) {
      this->place(tasks[number].panel, first_row + (number * panel_lanes_));
      begin(tasks[number], number * (call_.width + call_.value_width));
    }
    const auto is_pending = [](const Task& task) { return task.keys.count() > 0; };
    while (std::ranges::any_of(tasks, is_pending)) {
      for (Task& task : tasks) {
        if (is_pending(task)) {
          add_block(task);
        }
      }
    }
    for (Task& task : tasks) {
      finish(task);
    }
  }

 private:
  using Panels<Real>::call_;
  using Panels<Real>::lanes_;
  using Panels<Real>::panel_lanes_;

  struct Task {
    Panel panel;
    /// Those still to come.
    KeyRange keys;
    bool has_sums = false;
    Real* queries = nullptr;
    Real* sums = nullptr;
    Running<Real> running;
  };

  void begin(Task& task, std::int64_t first_line) {
    task.queries = lines_.line(first_line);
    task.sums = lines_.line(first_line + call_.width);
    task.has_sums = false;
    task.running.reset(panel_lanes_);
    this->gather(task.panel, this->queries_, {0, call_.width}, task.queries);
    // Only a bias lets the score of a hidden key show. A copy onto itself is the quickest check.
    Matrices gathered = lines_.matrix();
    gathered.data += first_line * gathered.row_step;
    const bool has_finite_queries =
        !call_.bias ||
        this->copy(gathered, call_.width, task.panel.vectors * lanes_, lines_, first_line);
    task.keys = this->visible_keys(task.panel, has_finite_queries);
  }

  void add_block(Task& task) {
    const KeyRange block = task.keys.take_block();
    const int vectors = task.panel.vectors;
    ScoreBlock scores = task.running.with(this->score(task.panel, task.queries, block, 0));
    this->run({.kind = KernelShape::Kind::softmax, .width = vectors, .flags = this->mask_flags()},
              scores);
    this->multiply_columns(this->values_, block, call_.value_width, this->scores_.line(), vectors,
                           task.sums, task.has_sums ? task.running.kept.data() : nullptr);
    task.has_sums = true;
  }

  void finish(Task& task) {
    const Running<Real>& running = task.running;
    if (!task.has_sums) {
      std::fill_n(task.sums, call_.value_width * panel_lanes_, 0);
    }
    Line<Real> factors;
    for (int lane = 0; lane < task.panel.vectors * lanes_; ++lane) {
      factors[lane] = normalizer(call_, running.totals[lane]);
    }
    this->scatter(task.panel, task.sums, call_.value_width, factors.data(),
                  this->of_queries(call_.result));
    if (call_.log_totals) {
      const Matrices logs = this->of_queries(call_.log_totals);
      for (int lane = 0; lane < task.panel.count; ++lane) {
        write_real(task.panel.row_in(logs, lane),
                   log_total(running.peaks[lane], running.totals[lane]));
      }
    }
  }

  std::int64_t item_rows_;
  /// For each panel, its queries and then its sums.
  Scratch<Real> lines_;
  std::array<Task, panels_per_item> tasks_;
};

/// For problems with too few rows to fill a vector, as when a model generates a token. The lanes
/// run along the width and the keys instead, and keys and values are read once, where they lie.
template <class Real>
class SingleQueries : Panels<Real> {
 public:
  static bool suits(const AttentionKernels& kernels, const AttentionCall& call) {
    const int lanes = Panels<Real>::lanes_of(kernels);
    const auto is_whole = [&](const AttentionCall::Tensor& tensor, std::int64_t width) {
      return tensor.steps.back() == bytes && width % lanes == 0;
    };
    return call.rows() <= lanes * 5 / 8 && is_whole(call.query, call.width) &&
           is_whole(call.key, call.width) && is_whole(call.value, call.value_width);
  }

  SingleQueries(const AttentionKernels& kernels, const AttentionCall& call, std::int64_t item_rows)
      : Panels<Real>(kernels, call, Panels<Real>::lanes_of(kernels), false),
        item_rows_(item_rows),
        sums_(item_rows, call.value_width),
        running_(item_rows) {
    this->place(panel_, 0);
    // The lanes past the last key are read, if only to be ignored.
    this->scores_.clear(single_keys / lanes_);
    this->bias_lines_.clear(single_keys / lanes_);
    this->gate_lines_.clear(single_keys / lanes_);
  }

  void perform(std::int64_t item) {
    const std::int64_t items_per_problem = divide_up(call_.rows(), item_rows_);
    this->select(item / items_per_problem);
    const auto first = static_cast<int>(item % items_per_problem * item_rows_);
    const auto rows = static_cast<int>(std::min(item_rows_, call_.rows() - first));
    sums_.clear(rows);
    for (int row = 0; row < rows; ++row) {
      running_[row].reset(lanes_);
    }
    for (std::int64_t begin = 0; begin < call_.keys; begin += single_keys) {
      for (int row = 0; row < rows; ++row) {
        const KeyRange block{begin, std::min(begin + single_keys, call_.keys)};
        weigh(first + row, block, running_[row]);
        add_values(block, running_[row], sums_.line(row));
      }
    }
    for (int row = 0; row < rows; ++row) {
      finish(first + row, running_[row], sums_.line(row));
    }
  }

 private:
  using Panels<Real>::bytes;
  using Panels<Real>::call_;
  using Panels<Real>::lanes_;
  static constexpr std::int64_t single_keys = 128;

  void copy_mask(const Matrices& mask, int row, KeyRange block, bool is_boolean, Real* line) const {
    const std::byte* source = panel_.row_in(mask, row);
    for (std::int64_t key = block.begin; key < block.end; ++key) {
      *line++ = this->read_mask(source + (key * mask.column_step), is_boolean);
    }
  }

  void weigh(int row, KeyRange block, Running<Real>& running) {
    KeyDots dots{.query = panel_.row_in(this->queries_, row),
                 .keys = this->keys_.data + (block.begin * this->keys_.row_step),
                 .key_step = this->keys_.row_step,
                 .count = block.count(),
                 .width = call_.width / lanes_,
                 .scores = this->scores_.line()};
    this->run({.kind = KernelShape::Kind::dots}, dots);
    if (call_.bias) {
      copy_mask(this->bias_, row, block, this->has_boolean_bias(), this->bias_lines_.line());
    }
    if (call_.allowed) {
      copy_mask(this->allowed_, row, block, true, this->gate_lines_.line());
    }
    const std::int64_t end =
        call_.rules.is_causal ? std::min(block.end, panel_.tokens[row] + 1) : block.end;
    const std::int64_t visible = std::max<std::int64_t>(end - block.begin, 0);
    ScoreBlock scores = running.with(this->block_at(0, divide_up(block.count(), lanes_)));
    scores.unlimited = visible / lanes_;
    for (int lane = 0; lane < lanes_; ++lane) {
      this->limits_[lane] = static_cast<Real>(visible - 1 - lane) / static_cast<Real>(lanes_);
    }
    this->run(
        {.kind = KernelShape::Kind::softmax, .flags = this->mask_flags() | KernelShape::single},
        scores);
  }

  void add_values(KeyRange block, const Running<Real>& running, Real* sums) const {
    const Matrices& values = this->values_;
    for (std::int64_t column = 0; column < call_.value_width;) {
      const auto vectors = static_cast<int>(
          std::min<std::int64_t>((call_.value_width - column) / lanes_, KernelShape::most_width));
      ProductTiles tiles{.left = this->scores_.matrix().data,
                         .left_depth_step = bytes,
                         .right = values.data + (block.begin * values.row_step) + (column * bytes),
                         .right_step = values.row_step,
                         .result = sums + column,
                         .kept = running.kept.data(),
                         .depth = block.count(),
                         .tiles = 1};
      this->run({.width = vectors, .flags = KernelShape::single}, tiles);
      column += std::int64_t{vectors} * lanes_;
    }
  }

  void finish(int row, const Running<Real>& running, const Real* sums) const {
    const Real total = std::reduce(running.totals.begin(), running.totals.begin() + lanes_);
    const Real factor = normalizer(call_, total);
    const Matrices result = this->of_queries(call_.result);
    std::byte* target = panel_.row_in(result, row);
    for (std::int64_t column = 0; column < call_.value_width; ++column) {
      write_real(target + (column * result.column_step), sums[column] * factor);
    }
    if (call_.log_totals) {
      write_real(panel_.row_in(this->of_queries(call_.log_totals), row),
                 log_total(running.peaks[0], total));
    }
  }

  std::int64_t item_rows_;
  Panel panel_;
  Scratch<Real> sums_;
  std::vector<Running<Real>> running_;
};

/// An item is a whole problem, so that no two threads add to one gradient. It is done a *span* of a
/// few panels at a time, whose weights are computed anew from the logs of their totals.
template <class Real>
class Backward : Panels<Real> {
 public:
  Backward(const AttentionKernels& kernels, const AttentionCall& call)
      : Panels<Real>(kernels, call, span_of(kernels), true),
        span_(span_of(kernels)),
        panels_(span_ / panel_lanes_),
        query_lines_(call.width, span_),
        gradient_lines_(call.value_width, span_),
        result_lines_(call.value_width, span_),
        query_sums_(call.width, span_),
        score_gradients_(block_keys, span_),
        query_rows_(Scratch<Real>::for_rows(span_, call.width)),
        gradient_rows_(Scratch<Real>::for_rows(span_, call.value_width)),
        key_sums_(Scratch<Real>::for_rows(call.keys, call.width)),
        value_sums_(Scratch<Real>::for_rows(call.keys, call.value_width)) {
    ones_.fill(1);
  }

  void perform(std::int64_t problem) {
    this->select(problem);
    key_sums_.clear(call_.keys);
    value_sums_.clear(call_.keys);
    for (std::int64_t first_row = 0; first_row < call_.rows(); first_row += span_) {
      add_span(first_row, std::min<std::int64_t>(span_, call_.rows() - first_row));
    }
    write_rows(key_sums_, call_.width, call_.key_gradient, problem);
    write_rows(value_sums_, call_.value_width, call_.value_gradient, problem);
  }

 private:
  using Panels<Real>::bytes;
  using Panels<Real>::call_;
  using Panels<Real>::lanes_;
  using Panels<Real>::panel_lanes_;

  static int span_of(const AttentionKernels& kernels) {
    return std::max(Panels<Real>::panel_lanes_of(kernels), least_backward_rows);
  }

  void add_span(std::int64_t first_row, std::int64_t rows) {
    KeyRange keys{call_.keys, 0};
    for (int lane = 0; lane < rows; lane += panel_lanes_) {
      Panel& panel = panels_[lane / panel_lanes_];
      this->place(panel, first_row + lane);
      const KeyRange visible = this->visible_keys(panel, load(panel, lane));
      keys = {std::min(keys.begin, visible.begin), std::max(keys.end, visible.end)};
    }
    query_sums_.clear(call_.width);
    while (keys.count() > 0) {
      const KeyRange block = keys.take_block();
      for (int lane = 0; lane < rows; lane += panel_lanes_) {
        differentiate(panels_[lane / panel_lanes_], lane, block);
      }
      if (call_.key_gradient) {
        add_to_keys(score_gradients_, query_rows_, rows, call_.width, block, key_sums_);
      }
      if (call_.value_gradient) {
        add_to_keys(this->scores_, gradient_rows_, rows, call_.value_width, block, value_sums_);
      }
    }
    const Matrices target = this->of_queries(call_.query_gradient);
    for (int lane = 0; lane < rows; lane += panel_lanes_) {
      this->scatter(panels_[lane / panel_lanes_], query_sums_.line() + lane, call_.width,
                    ones_.data(), target);
    }
  }

  /// Reads what belongs to a panel's rows, and returns whether all of it is finite.
  bool load(const Panel& panel, int first_lane) {
    const Matrices gradients = this->of_queries(call_.gradient);
    const KeyRange columns{0, call_.value_width};
    this->gather(panel, this->queries_, {0, call_.width}, query_lines_.line() + first_lane);
    this->gather(panel, gradients, columns, gradient_lines_.line() + first_lane);
    this->gather(panel, this->of_queries(call_.result), columns, result_lines_.line());
    this->gather(panel, this->of_queries(call_.log_totals), {0, 1}, &log_totals_[first_lane]);

    const int lanes = panel.vectors * lanes_;
    Real* centres = &centres_[first_lane];
    std::fill_n(centres, lanes, 0);
    for (std::int64_t column = 0; column < call_.value_width; ++column) {
      const Real* gradient = gradient_lines_.line(column) + first_lane;
      const Real* result = result_lines_.line(column);
#pragma omp simd
      for (int lane = 0; lane < lanes; ++lane) {
        centres[lane] += gradient[lane] * result[lane];
      }
    }

    bool is_finite = true;
    for (int lane = 0; lane < panel.count; ++lane) {
      const auto copy_row = [&](Matrices source, std::int64_t width, const Scratch<Real>& target) {
        source.data = panel.row_in(source, lane);
        return this->copy(source, 1, width, target, first_lane + lane);
      };
      is_finite &= copy_row(this->queries_, call_.width, query_rows_);
      is_finite &= copy_row(gradients, call_.value_width, gradient_rows_);
      is_finite &= std::isfinite(centres[lane]) && std::isfinite(log_totals_[first_lane + lane]);
    }
    return is_finite;
  }

  /// Leaves a panel's weights and the gradients of its dot products, and adds to its queries'.
  void differentiate(const Panel& panel, int lane, KeyRange block) {
    Real* gradients = score_gradients_.line() + lane;
    ScoreBlock scores = this->score(panel, query_lines_.line() + lane, block, lane);
    this->multiply_rows(this->values_, block, call_.value_width, gradient_lines_.line() + lane,
                        panel.vectors, gradients);
    scores.gradients = gradients;
    scores.log_totals = &log_totals_[lane];
    scores.centres = &centres_[lane];
    this->run(
        {.kind = KernelShape::Kind::gradients, .width = panel.vectors, .flags = this->mask_flags()},
        scores);
    this->multiply_columns(this->keys_, block, call_.width, gradients, panel.vectors,
                           query_sums_.line() + lane, ones_.data());
  }

  /// Adds to each key's sums the span's rows, under that key's line of factors.
  void add_to_keys(const Scratch<Real>& factors, const Scratch<Real>& terms, std::int64_t rows,
                   std::int64_t width, KeyRange block, const Scratch<Real>& sums) const {
    for (std::int64_t column = 0; column < width; column += panel_lanes_) {
      const std::int64_t columns = std::min<std::int64_t>(width - column, panel_lanes_);
      this->multiply({.left = factors.matrix().data,
                      .left_row_step = factors.step(),
                      .left_depth_step = bytes,
                      .right = terms.line() + column,
                      .right_step = terms.step(),
                      .result = sums.line(block.begin) + column,
                      .result_step = sums.step(),
                      .kept = ones_.data(),
                      .depth = rows},
                     block.count(), static_cast<int>(divide_up(columns, lanes_)));
    }
  }

  void write_rows(const Scratch<Real>& sums, std::int64_t width,
                  const AttentionCall::Tensor& tensor, std::int64_t problem) const {
    const Matrices target = call_.of_keys(tensor, problem);
    for (std::int64_t key = 0; tensor && key < call_.keys; ++key) {
      std::byte* row = target.data + (key * target.row_step);
      if (target.column_step == bytes) {
        std::memcpy(row, sums.line(key), width * bytes);
        continue;
      }
      for (std::int64_t column = 0; column < width; ++column) {
        write_real(row + (column * target.column_step), sums.line(key)[column]);
      }
    }
  }

  int span_;
  std::vector<Panel> panels_;
  // These have a lane for each row of the span.
  Scratch<Real> query_lines_;
  Scratch<Real> gradient_lines_;
  Scratch<Real> result_lines_;
  Scratch<Real> query_sums_;
  Scratch<Real> score_gradients_;
  Line<Real> log_totals_{};
  Line<Real> centres_{};
  Line<Real> ones_{};
  // These have their lanes along the width.
  Scratch<Real> query_rows_;
  Scratch<Real> gradient_rows_;
  Scratch<Real> key_sums_;
  Scratch<Real> value_sums_;
};

/// Roughly the instructions in the forward pass over so many rows.
double cost_of(const AttentionCall& call, std::int64_t rows, int lanes) {
  constexpr std::int64_t softmax_cost = 16;
  const auto per_score = static_cast<double>(call.width + call.value_width + softmax_cost);
  return static_cast<double>(rows) * static_cast<double>(call.keys + 1) * per_score / lanes;
}

/// Up to `most` units of rows, or fewer if the threads would have too few items to share evenly.
/// No result depends on this.
std::int64_t rows_per_item(const AttentionCall& call, std::int64_t unit, std::int64_t most,
                           int threads) {
  constexpr std::int64_t items_per_worker = 4;
  constexpr std::int64_t plenty = 1 << 20;
  const std::int64_t units = call.problems() * divide_up(call.rows(), unit);
  const std::int64_t workers = worker_count(plenty, plenty, threads);
  const std::int64_t even = workers == 1 ? most : units / (workers * items_per_worker);
  return std::min(std::clamp<std::int64_t>(even, 1, most) * unit, call.rows());
}

template <class Real>
void forward(const AttentionKernels& kernels, const AttentionCall& call, int threads) {
  const bool is_single = SingleQueries<Real>::suits(kernels, call);
  const std::int64_t rows = is_single ? rows_per_item(call, 1, call.rows(), threads)
                                      : rows_per_item(call, Panels<Real>::panel_lanes_of(kernels),
                                                      panels_per_item, threads);
  const std::int64_t items = call.problems() * divide_up(call.rows(), rows);
  const double cost = cost_of(call, rows, Panels<Real>::lanes_of(kernels));
  if (is_single) {
    // Each multiplication waits for a load of its own.
    share_out<SingleQueries<Real>>(items, 4 * cost, threads, kernels, call, rows);
  } else {
    share_out<Forward<Real>>(items, cost, threads, kernels, call, rows);
  }
}

template <class Real>
void backward(const AttentionKernels& kernels, const AttentionCall& call, int threads) {
  const double cost = 3 * cost_of(call, call.rows(), Panels<Real>::lanes_of(kernels));
  share_out<Backward<Real>>(call.problems(), cost, threads, kernels, call);
}

}  // namespace
}  // namespace attention

void attend_forward(const AttentionKernels& kernels, const AttentionCall& call, int threads) {
  if (call.rows() > 0) {
    const bool is_f32 = kernels.element_bytes == sizeof(float);
    (is_f32 ? attention::forward<float> : attention::forward<double>)(kernels, call, threads);
  }
}

void attend_backward(const AttentionKernels& kernels, const AttentionCall& call, int threads) {
  const bool is_f32 = kernels.element_bytes == sizeof(float);
  (is_f32 ? attention::backward<float> : attention::backward<double>)(kernels, call, threads);
}

}  // namespace frit::runtime
