// The forward and backward passes of attention. Forward, each query keeps a running maximum of its
// scores, and rescales its sums whenever a block of keys raises that.

#include <span>

#include "runtime/core/rounding.h"
#include "runtime/cpu/attention/blocks.h"
#include "runtime/cpu/attention/panels.h"
#include "runtime/cpu/attention/score_kernel.h"

namespace frit::runtime {
namespace attention {
namespace {

/// The panels that take turns at a block of keys, while it is in cache.
constexpr std::int64_t panels_per_item = 4;
/// The fewest rows over which the backward pass sums before it adds to a key's gradient.
constexpr int least_backward_rows = 32;

/// The softmax of each lane so far. See ScoreBlock.
template <class Real>
struct Running {
  alignas(allocation_alignment) Line<Real> peaks;
  Line<Real> totals;
  Line<Real> rounded_totals;
  Line<Real> kept;

  void reset() {
    peaks.fill(excluded<Real>);
    totals.fill(0);
    rounded_totals.fill(0);
  }

  ScoreBlock with(ScoreBlock block) {
    block.peaks = peaks.data();
    block.totals = totals.data();
    block.rounded_totals = rounded_totals.data();
    block.kept = kept.data();
    return block;
  }
};

/// An item is a few panels of one problem.
template <class Real>
class Forward : Panels<Real> {
 public:
  static std::int64_t panels_of(const AttentionKernels& kernels, const AttentionCall& call) {
    return ceil_div(call.rows(), Tiles<Real>::panel_lanes_of(kernels));
  }

  Forward(const AttentionKernels& kernels, const AttentionCall& call,
          std::int64_t items_per_problem)
      : Panels<Real>(kernels, call, Tiles<Real>::panel_lanes_of(kernels),
                     panels_of(kernels, call) > 1 || ir::is_half(kernels.dtype)),
        panels_(panels_of(kernels, call)),
        items_per_problem_(items_per_problem),
        lines_(ceil_div(panels_, items_per_problem) * (call.width + call.value_width),
               panel_lanes_),
        block_gate_(call.blocks ? Scratch<Real>(block_keys, panel_lanes_) : Scratch<Real>()) {}

  void perform(std::int64_t item) {
    this->select(item / items_per_problem_);
    const std::int64_t part = item % items_per_problem_;
    const std::int64_t first = part * panels_ / items_per_problem_;
    const std::span tasks(tasks_.data(), ((part + 1) * panels_ / items_per_problem_) - first);
    for (std::int64_t number = 0; number < std::ssize(tasks); ++number) {
      this->place(tasks[number].panel, first_row_of(first + number),
                  first_row_of(first + number + 1));
      begin(tasks[number], number * (call_.width + call_.value_width));
    }
    const auto is_pending = [](const Task& task) { return task.run.count() > 0; };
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
  using Panels<Real>::uses_pairs_;

  struct Task {
    Running<Real> running;
    Panel panel;
    /// Those still to come.
    KeyRange keys;
    /// The next of them, up to a block that the mask hides.
    KeyRange run;
    BlockMask blocks;
    bool has_sums = false;
    Real* queries = nullptr;
    Real* sums = nullptr;
    GatheredMasks<Real> masks;
  };

  /// The panels are about equal, because one of few vectors would wait on its loads.
  /// A score kernel has them at fixed places instead.
  [[nodiscard]] std::int64_t first_row_of(std::int64_t panel) const {
    if (call_.score_kernel != nullptr) {
      return panel * panel_lanes_;
    }
    const std::int64_t vectors = ceil_div(call_.rows(), lanes_);
    return ((panel * (vectors / panels_)) + std::min(panel, vectors % panels_)) * lanes_;
  }

  void begin(Task& task, std::int64_t first_line) {
    task.queries = lines_.line(first_line);
    task.sums = lines_.line(first_line + call_.width);
    task.has_sums = false;
    task.running.reset();
    this->gather_words(task.panel, this->queries_, call_.width, task.queries);
    task.keys = this->visible_keys(task.panel);
    // Only a bias lets the score of a hidden key show.
    if (call_.bias && task.keys.count() < call_.keys && !are_finite(task.panel, first_line)) {
      task.keys = {0, call_.keys};
    }
    if (call_.blocks) {
      task.blocks =
          BlockMask(call_, this->of_queries(call_.blocks), task.panel, task.panel.vectors * lanes_);
    }
    take_run(task);
  }

  void take_run(Task& task) const {
    task.run = call_.blocks && this->may_skip_ ? task.blocks.first_visible(task.keys) : task.keys;
    task.keys.begin = task.run.end;
  }

  void apply_score_kernel(const Panel& panel, KeyRange block) {
    const Scratch<Real>& lines = this->scores_;
    const std::int64_t number = (this->problem_ * panels_) + (panel.first_row / panel_lanes_);
    call_.score_kernel->run((number * call_.keys) + block.begin, block.count(), lines.line(),
                            block.begin * lines.step());
    // Idle lanes repeat the last row, and the kernel has left them out.
    for (std::int64_t key = 0; panel.count % lanes_ != 0 && key < block.count(); ++key) {
      Real* line = lines.line(key);
      std::fill(line + panel.count, line + (panel.vectors * lanes_), line[panel.count - 1]);
    }
  }

  /// Packing the gathered queries onto themselves is the quickest check.
  [[nodiscard]] bool are_finite(const Panel& panel, std::int64_t first_line) const {
    const Matrices lines = lines_.matrix(first_line);
    const std::int64_t columns = std::int64_t{panel.vectors} * lanes_ * (uses_pairs_ ? 2 : 1);
    return this->pack(lines, this->words_in(call_.width), columns, this->along_rows(), lines);
  }

  void add_block(Task& task) {
    const KeyRange block = task.run.take_block();
    const int vectors = task.panel.vectors;
    // With several blocks, no masks would last until the next head, and one set takes less cache.
    GatheredMasks<Real>& masks = call_.keys <= block_keys ? task.masks : tasks_[0].masks;
    ScoreBlock scores = task.running.with(this->score(task.panel, task.queries, block, 0, masks));
    unsigned flags = mask_flags(call_) | this->pairs_flag();
    if (call_.score_kernel != nullptr) {
      apply_score_kernel(task.panel, block);
    }
    if (call_.blocks && task.blocks.hides_any(block)) {
      task.blocks.write_gate(block, block_gate_);
      scores.gate = block_gate_.line();
      flags |= KernelShape::has_gate;
    }
    this->run({.kind = KernelShape::Kind::softmax, .width = vectors, .flags = flags}, scores);
    this->multiply_columns(this->values_, block, call_.value_width, this->scores_.line(), vectors,
                           task.sums, task.has_sums ? task.running.kept.data() : nullptr);
    task.has_sums = true;
    if (task.run.count() == 0) {
      take_run(task);
    }
  }

  void finish(Task& task) {
    const Running<Real>& running = task.running;
    if (!task.has_sums) {
      std::fill_n(task.sums, call_.value_width * panel_lanes_, 0);
    }
    // The weights that the values were multiplied by must add up to 1.
    const Line<Real>& totals = uses_pairs_ ? running.rounded_totals : running.totals;
    Line<Real> factors;
    for (int lane = 0; lane < task.panel.vectors * lanes_; ++lane) {
      factors[lane] = normalizer(call_, totals[lane]);
    }
    this->scatter(task.panel, task.sums, call_.value_width, factors.data(),
                  this->of_queries(call_.result));
    const bool has_statistics = call_.log_totals || call_.rules.gives_statistics;
    for (int lane = 0; has_statistics && lane < task.panel.count; ++lane) {
      store_statistics(call_, running.peaks[lane], running.totals[lane],
                       [&](const AttentionCall::Tensor& column) {
                         return task.panel.row_in(this->of_queries(column), lane);
                       });
    }
  }

  /// Those of one problem.
  std::int64_t panels_;
  std::int64_t items_per_problem_;
  /// For each panel, its queries and then its accumulators.
  Scratch<Real> lines_;
  Scratch<Real> block_gate_;
  std::array<Task, panels_per_item> tasks_;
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
        masks_(panels_.size()),
        query_lines_(call.width, span_),
        gradient_lines_(call.value_width, span_),
        result_lines_(call.value_width, span_),
        query_sums_(call.width, span_),
        score_gradients_(block_keys, span_),
        paired_gradients_(uses_pairs_ ? block_keys / 2 : 0, span_),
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
    if (call_.key_gradient) {
      this->unpack(key_sums_.matrix(), call_.keys, call_.width,
                   call_.of_keys(call_.key_gradient, problem));
    }
    if (call_.value_gradient) {
      this->unpack(value_sums_.matrix(), call_.keys, call_.value_width,
                   call_.of_keys(call_.value_gradient, problem));
    }
  }

 private:
  using Panels<Real>::bytes;
  using Panels<Real>::call_;
  using Panels<Real>::lanes_;
  using Panels<Real>::panel_lanes_;
  using Panels<Real>::uses_pairs_;

  static int span_of(const AttentionKernels& kernels) {
    return std::max(Panels<Real>::panel_lanes_of(kernels), least_backward_rows);
  }

  void add_span(std::int64_t first_row, std::int64_t rows) {
    KeyRange keys{call_.keys, 0};
    for (int lane = 0; lane < rows; lane += panel_lanes_) {
      Panel& panel = panels_[lane / panel_lanes_];
      this->place(panel, first_row + lane, first_row + lane + panel_lanes_);
      const bool is_finite = read_panel(panel, lane);
      const KeyRange visible = is_finite ? this->visible_keys(panel) : KeyRange{0, call_.keys};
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
  bool read_panel(const Panel& panel, int first_lane) {
    const Matrices gradients = this->of_queries(call_.gradient);
    const KeyRange columns{0, call_.value_width};
    this->gather_words(panel, this->queries_, call_.width, query_lines_.line() + first_lane);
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
    if (uses_pairs_) {
      this->gather_words(panel, gradients, call_.value_width, gradient_lines_.line() + first_lane);
    }

    bool is_finite = pack_rows(panel, this->queries_, call_.width, query_rows_, first_lane);
    is_finite &= pack_rows(panel, gradients, call_.value_width, gradient_rows_, first_lane);
    for (int lane = 0; lane < panel.count; ++lane) {
      is_finite &= std::isfinite(centres[lane]) && std::isfinite(log_totals_[first_lane + lane]);
    }
    return is_finite;
  }

  /// Packs a panel's rows for `add_to_keys`. The rows of grouped heads are not evenly spaced, so
  /// they go two at a time.
  bool pack_rows(const Panel& panel, const Matrices& source, std::int64_t width,
                 const Scratch<Real>& lines, int first_lane) const {
    const int at_once = call_.group == 1 ? panel.count : 2;
    bool is_finite = true;
    for (int lane = 0; lane < panel.count; lane += at_once) {
      Matrices rows = source;
      rows.data = panel.row_in(source, lane);
      rows.row_step = panel.row_in(source, lane + 1) - rows.data;
      is_finite &=
          this->pack(rows, std::min(at_once, panel.count - lane), width, this->down_columns(),
                     lines.matrix(this->words_in(first_lane + lane)));
    }
    return is_finite;
  }

  /// Leaves a panel's weights and the gradients of its dot products, and adds to its queries'.
  void differentiate(const Panel& panel, int lane, KeyRange block) {
    Real* gradients = score_gradients_.line() + lane;
    ScoreBlock scores =
        this->score(panel, query_lines_.line() + lane, block, lane, masks_[lane / panel_lanes_]);
    this->multiply_rows(this->values_, block, call_.value_width, gradient_lines_.line() + lane,
                        panel.vectors, gradients);
    scores.gradients = gradients;
    scores.log_totals = &log_totals_[lane];
    scores.centres = &centres_[lane];
    // At half their size, the panel's results overwrite only what has been read.
    scores.narrow_weights = this->scores_.line() + (lane / 2);
    scores.narrow_gradients = score_gradients_.line() + (lane / 2);
    scores.paired_gradients = paired_gradients_.line();
    const unsigned flags = mask_flags(call_) | this->pairs_flag();
    this->run({.kind = KernelShape::Kind::gradients, .width = panel.vectors, .flags = flags},
              scores);
    this->multiply_columns(this->key_columns_, block, call_.width,
                           uses_pairs_ ? paired_gradients_.line() : gradients, panel.vectors,
                           query_sums_.line() + lane, ones_.data());
  }

  /// Adds to each key's accumulators the span's rows, under that key's line of factors.
  void add_to_keys(const Scratch<Real>& factors, const Scratch<Real>& terms, std::int64_t rows,
                   std::int64_t width, KeyRange block, const Scratch<Real>& sums) const {
    const Matrices left = factors.matrix();
    if (uses_pairs_ && rows % 2 != 0) {
      // The last pair has an idle lane, whose factor might be infinite.
      for (std::int64_t key = 0; key < block.count(); ++key) {
        store(left.row(key) + (rows * sizeof(std::uint16_t)), std::uint16_t{0});
      }
    }
    this->multiply_panels({.left = left.data,
                           .left_m_step = left.row_step,
                           .left_k_step = bytes,
                           .right = terms.line(),
                           .right_step = terms.step(),
                           .result = sums.line(block.begin),
                           .result_step = sums.step(),
                           .kept = ones_.data(),
                           .k = this->words_in(rows)},
                          block.count(), width, this->pairs_flag());
  }

  int span_;
  std::vector<Panel> panels_;
  std::vector<GatheredMasks<Real>> masks_;
  // These have a lane for each row of the span.
  Scratch<Real> query_lines_;
  Scratch<Real> gradient_lines_;
  Scratch<Real> result_lines_;
  Scratch<Real> query_sums_;
  Scratch<Real> score_gradients_;
  Scratch<Real> paired_gradients_;
  Line<Real> log_totals_{};
  Line<Real> centres_{};
  Line<Real> ones_{};
  // These have their lanes along the width.
  Scratch<Real> query_rows_;
  Scratch<Real> gradient_rows_;
  Scratch<Real> key_sums_;
  Scratch<Real> value_sums_;
};

/// The fewest items into which a problem's panels fit, or more if the threads would have too few to
/// share evenly. No result depends on this.
std::int64_t items_per_problem(const AttentionCall& call, std::int64_t panels, int threads) {
  constexpr std::int64_t items_per_worker = 4;
  constexpr std::int64_t plenty = 1 << 20;
  const std::int64_t workers = worker_count(plenty, plenty, threads);
  const std::int64_t problems = std::max<std::int64_t>(call.problems(), 1);
  const std::int64_t even = workers == 1 ? 1 : ceil_div(workers * items_per_worker, problems);
  return std::clamp(even, ceil_div(panels, panels_per_item), panels);
}

template <class Real>
void forward(const AttentionKernels& kernels, const AttentionCall& call, int threads) {
  const std::int64_t parts =
      items_per_problem(call, Forward<Real>::panels_of(kernels, call), threads);
  const double cost =
      cost_of(call, ceil_div(call.rows(), parts), call.keys, Tiles<Real>::lanes_of(kernels));
  share_out<Forward<Real>>(call.problems() * parts, cost, threads, kernels, call, parts);
}

template <class Real>
void backward(const AttentionKernels& kernels, const AttentionCall& call, int threads) {
  const double cost = 3 * cost_of(call, call.rows(), call.keys, Tiles<Real>::lanes_of(kernels));
  share_out<Backward<Real>>(call.problems(), cost, threads, kernels, call);
}

}  // namespace
}  // namespace attention

void attend_forward(const AttentionKernels& kernels, const AttentionCall& call, int threads) {
  const bool is_f64 = kernels.dtype == DType::f64;
  (is_f64 ? attention::forward<double> : attention::forward<float>)(kernels, call, threads);
}

void attend_backward(const AttentionKernels& kernels, const AttentionCall& call, int threads) {
  const bool is_f64 = kernels.dtype == DType::f64;
  (is_f64 ? attention::backward<double> : attention::backward<float>)(kernels, call, threads);
}

}  // namespace frit::runtime
