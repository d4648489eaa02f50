// A convolution is a matmul whose left rows are windows. Output positions whose windows have the
// same taps inside the image form a border class, and are multiplied together over just those taps.

#include <cmath>
#include <cstring>
#include <numeric>
#include <ranges>

#include "runtime/cpu/matmul/drivers.h"

#include "runtime/core/rounding.h"

namespace frit::runtime::matmuls {

/// Consecutive outputs that have the same valid taps, and evenly spaced windows.
struct Convolver::Stretch {
  /// The valid taps of all its axes, as one number.
  int64_t pattern = 0;
  /// Its rows within the piece.
  int64_t row = 0;
  int64_t rows = 0;
  const std::byte* window = nullptr;
};

struct Convolver::BorderClass {
  std::span<const Stretch> stretches;
  std::size_t first_run = 0;
  std::size_t run_count = 0;
};

namespace {

int64_t end_of(const KRun& run) {
  return run.first + run.length;
}

/// Appends the parts of the runs that lie in [first, end), counted from `first`.
void clip(std::span<const KRun> runs, int64_t first, int64_t end, int64_t left_step,
          std::vector<KRun>& clipped) {
  for (auto run = std::ranges::upper_bound(runs, first, {}, end_of);
       run != runs.end() && run->first < end; ++run) {
    const int64_t start = std::max(run->first, first);
    const int64_t length = std::min(end_of(*run), end) - start;
    clipped.push_back({run->left_offset + (start - run->first) * left_step, start - first, length});
  }
}

/// Appends steps [first, end) of each tap in the runs, for panels that hold only those steps.
void clip_channels(std::span<const KRun> runs, int64_t channels, int64_t first, int64_t end,
                   int64_t left_step, std::vector<KRun>& clipped) {
  for (const KRun& run : runs) {
    for (int64_t start = 0; start < run.length; start += channels) {
      const int64_t tap = (run.first + start) / channels;
      clipped.push_back(
          {run.left_offset + (start + first) * left_step, tap * (end - first), end - first});
    }
  }
}

template <class Real>
bool is_nan_at(const std::byte* values, int64_t index) {
  Real value = 0;
  std::memcpy(&value, values + index * sizeof(Real), sizeof(Real));
  return std::isnan(value);
}

}  // namespace

Convolver::Convolver(const MatmulCall& call)
    : call_(call),
      channel_step_(call.left.strides.back() * call.kernels->tiling.word_bytes),
      k_blocks_(call, longest_packed_k_block(call.kernels->tiling)) {
  const ConvolutionCall& convolution = call.convolution.value();
  for (const Slide& slide : convolution.slides) {
    const int64_t step = call.left.strides[axes_.size() + 1] * call.kernels->tiling.left_bytes;
    axes_.push_back(plan_axis(slide, convolution.is_transposed, step));
    taps_ *= slide.taps;
    const auto skips_taps = [&](const ValidTaps& valid) { return valid.count < slide.taps; };
    sums_padding_terms_ =
        sums_padding_terms_ || (!call.is_packed && !convolution.is_transposed &&
                                std::ranges::any_of(axes_.back().valid_taps, skips_taps));
  }
  channels_ = k_blocks_.length / taps_;
  if (!call.is_packed) {
    const int64_t fitting = longest_packed_k_block(call.kernels->tiling) / taps_;
    k_blocks_ = {channels_, static_cast<int64_t>(std::bit_floor<uint64_t>(fitting | 1))};
  }
}

Convolver::Axis Convolver::plan_axis(const Slide& slide, bool is_transposed, int64_t step) {
  const int64_t common = std::gcd(slide.stride, slide.dilation);
  Axis axis{.taps = slide.taps,
            .tap_step = is_transposed ? slide.stride / common : 1,
            .image_step = (is_transposed ? -slide.dilation / common : slide.dilation) * step,
            .output_step = (is_transposed ? 1 : slide.stride) * step};
  axis.outputs.reserve(slide.outputs);
  for (int64_t output = 0; output < slide.outputs; ++output) {
    ValidTaps valid;
    int64_t position = 0;
    if (is_transposed) {
      for (int64_t tap = slide.taps - 1; tap >= 0; --tap) {
        const int64_t spread = output + slide.padding - tap * slide.dilation;
        if (spread >= 0 && spread % slide.stride == 0 && spread / slide.stride < slide.size) {
          valid = {tap, valid.count + 1};
          position = spread / slide.stride;
        }
      }
    } else {
      const int64_t start = output * slide.stride - slide.padding;
      const int64_t first = start < 0 ? ceil_div(-start, slide.dilation) : 0;
      const bool ends_inside = start + (slide.taps - 1) * slide.dilation < slide.size;
      const int64_t end = ends_inside ? slide.taps : ceil_div(slide.size - start, slide.dilation);
      if (first < end) {
        valid = {first, end - first};
        position = start + first * slide.dilation;
      }
    }
    const auto known = std::find(axis.valid_taps.rbegin(), axis.valid_taps.rend(), valid);
    int64_t number = axis.valid_taps.rend() - known - 1;
    if (number < 0) {
      number = std::ssize(axis.valid_taps);
      axis.valid_taps.push_back(valid);
    }
    axis.outputs.push_back({number, position * step});
  }
  for (int64_t output = slide.outputs - 2; output >= 0; --output) {
    Position& own = axis.outputs[output];
    const Position& next = axis.outputs[output + 1];
    if (next.valid == own.valid && next.offset - own.offset == axis.output_step) {
      own.alike = next.alike + 1;
    }
  }
  return axis;
}

void Convolver::list_stretches(const Piece& piece, std::vector<Stretch>& stretches) const {
  const Axis& last = axes_.back();
  const int64_t sample_step = call_.left.strides.front() * call_.kernels->tiling.left_bytes;
  stretches.clear();
  for (int64_t row = 0; row < piece.rows;) {
    int64_t line = (piece.row + row) / std::ssize(last.outputs);
    int64_t output = (piece.row + row) % std::ssize(last.outputs);
    Stretch start{.window = piece.left.data};
    int64_t weight = std::ssize(last.valid_taps);
    for (auto axis = axes_.rbegin() + 1; axis != axes_.rend(); ++axis) {
      const Position& outer = axis->outputs[line % std::ssize(axis->outputs)];
      start.pattern += outer.valid * weight;
      start.window += outer.offset;
      weight *= std::ssize(axis->valid_taps);
      line /= std::ssize(axis->outputs);
    }
    start.window += line * sample_step;
    while (output < std::ssize(last.outputs) && row < piece.rows) {
      const Position& inner = last.outputs[output];
      const Stretch stretch{start.pattern + inner.valid, row,
                            std::min(inner.alike, piece.rows - row), start.window + inner.offset};
      Stretch* const before = stretches.empty() ? nullptr : &stretches.back();
      // Without padding or gaps, as in a pointwise convolution, a stretch goes on in the next line.
      if (before != nullptr && before->pattern == stretch.pattern &&
          stretch.window - before->window == before->rows * last.output_step) {
        before->rows += stretch.rows;
      } else {
        stretches.push_back(stretch);
      }
      output += stretch.rows;
      row += stretch.rows;
    }
  }
  std::ranges::sort(stretches, {},
                    [](const Stretch& each) { return std::pair(each.pattern, each.row); });
}

/// The rows that whole tiles leave over are gathered into tiles across stretches.
void Convolver::multiply(Panels& panels, std::span<const Stretch> stretches,
                         std::span<const KRun> runs, Sums sums) const {
  constexpr int height = Tiling::outer_rows;
  const int64_t step = axes_.back().output_step;
  thread_local std::vector<RowPointers> spare;
  spare.clear();
  int64_t spare_rows = 0;
  for (const Stretch& stretch : stretches) {
    spare_rows += stretch.rows % height;
  }
  for (const Stretch& stretch : stretches) {
    int64_t tiles = stretch.rows / height;
    // A tile of very few rows is slow, so one whole tile is shared out with them.
    if (tiles > 0 && spare_rows > 0 && spare_rows <= height / 2) {
      --tiles;
      spare_rows += height;
    }
    if (tiles > 0) {
      panels.multiply({stretch.window, height, step, channel_step_}, tiles, height * step,
                      {sums.row(stretch.row), sums.step}, runs);
    }
    for (int64_t row = tiles * height; row < stretch.rows; ++row) {
      spare.push_back({stretch.window + row * step, sums.row(stretch.row + row)});
    }
  }
  for (std::span<const RowPointers> rest = spare; !rest.empty();) {
    const int rows = next_tile_rows(std::ssize(rest), height);
    panels.multiply(rest.first(rows), channel_step_, runs);
    rest = rest.subspan(rows);
  }
}

void Convolver::multiply_bounded(Panels& panels, Lines right, std::span<const Stretch> stretches,
                                 std::span<const KRun> runs, Sums sums) const {
  panels.bound(call_.bounded->kind(), floor_terms(call_, right, runs));
  multiply(panels, stretches, runs, sums);
  for (const Stretch& stretch : stretches) {
    const Lines rows{stretch.window, stretch.rows, axes_.back().output_step};
    for (const KRun& run : runs) {
      add_excess(call_, rows, right, run, {sums.row(stretch.row), sums.step});
    }
  }
}

/// Appends a run for each tap of the pattern, in order, joining those that follow on in memory.
void Convolver::list_runs(int64_t pattern, std::vector<KRun>& runs) const {
  const std::size_t first_run = runs.size();
  runs.push_back({.length = channels_});
  // From the last axis outwards, the runs so far are repeated for each valid tap.
  thread_local std::vector<KRun> inner;
  int64_t weight = channels_;
  for (const Axis& axis : std::views::reverse(axes_)) {
    const ValidTaps& valid = axis.valid_taps[pattern % std::ssize(axis.valid_taps)];
    inner.assign(runs.begin() + static_cast<std::ptrdiff_t>(first_run), runs.end());
    runs.resize(first_run);
    for (int64_t step = 0; step < valid.count; ++step) {
      for (KRun run : inner) {
        run.left_offset += step * axis.image_step;
        run.first += (valid.first + step * axis.tap_step) * weight;
        KRun* const last = runs.size() > first_run ? &runs.back() : nullptr;
        if (last != nullptr && last->first + last->length == run.first &&
            last->left_offset + last->length * channel_step_ == run.left_offset) {
          last->length += run.length;
        } else {
          runs.push_back(run);
        }
      }
    }
    weight *= axis.taps;
    pattern /= std::ssize(axis.valid_taps);
  }
}

Panels Convolver::panels_of(const Piece& piece, int64_t block) const {
  const int64_t k = k_blocks_.start(block);
  int64_t length = k_blocks_.start(block + 1) - k;
  Lines columns = piece.right.from_k(k);
  if (!call_.is_packed) {
    const int64_t tap_step = call_.right.strides.front() * call_.kernels->tiling.right_bytes;
    columns = pack_filters(*call_.kernels, {columns, taps_, tap_step}, length);
    length *= taps_;
  }
  Panels panels(*call_.kernels, Panels::Source::packed, columns, length, piece.rows, block > 0);
  if (const std::byte* upcoming = call_.is_packed ? k_blocks_.upcoming(piece, block) : nullptr) {
    panels.prefetch(upcoming, piece.rows * length / Tiling::outer_rows);
  }
  return panels;
}

/// Multiplies zeros by the `length` steps that the panels hold of each tap.
void Convolver::sum_padding_terms(Panels& panels, int64_t length, Sums terms) const {
  static constexpr std::array<std::byte, sizeof(double)> zero{};
  for (int64_t tap = 0; tap < taps_; ++tap) {
    const RowPointers row{zero.data(), terms.row(tap)};
    const KRun run{.first = tap * length, .length = length};
    panels.multiply({&row, 1}, 0, {&run, 1});
  }
}

/// The terms have a line for each tap. Each is 0, or NaN if a weight is not finite.
void Convolver::add_padding_terms(Lines terms, int64_t columns, std::span<const Stretch> stretches,
                                  std::span<const KRun> runs, Sums sums) const {
  const int element = call_.kernels->tiling.word_bytes;
  const auto is_nan = element == 4 ? is_nan_at<float> : is_nan_at<double>;
  for (int64_t tap = 0; tap < taps_; ++tap) {
    const auto run = std::ranges::upper_bound(runs, tap * channels_, {}, end_of);
    const bool is_inside = run != runs.end() && run->first <= tap * channels_;
    for (int64_t column = 0; column < columns && !is_inside; ++column) {
      if (!is_nan(terms.data + tap * terms.step, column)) {
        continue;
      }
      for (const Stretch& stretch : stretches) {
        for (int64_t row = stretch.row; row < stretch.row + stretch.rows; ++row) {
          std::memset(sums.row(row) + column * element, 0xff, element);
        }
      }
    }
  }
}

bool Convolver::has_nan(Lines terms, int64_t columns) const {
  const int element = call_.kernels->tiling.word_bytes;
  for (int64_t tap = 0; tap < terms.count; ++tap) {
    // Only a NaN has a bit set beside its sign, and nearly always there is none.
    const std::byte* const row = terms.data + tap * terms.step;
    std::uint32_t bits = 0;
    for (int64_t at = 0; at < columns * element; at += 4) {
      std::uint32_t word = 0;
      std::memcpy(&word, row + at, 4);
      bits |= word;
    }
    if (bits << 1U != 0) {
      return true;
    }
  }
  return false;
}

void Convolver::operator()(const Piece& piece, int64_t total_rows) const {
  Accumulators accumulators(call_, piece, total_rows, piece.rows);
  accumulate(piece, accumulators.sums());
  accumulators.finish(accumulators.sums(), 0, piece.rows);
}

void Convolver::accumulate(const Piece& piece, Sums sums) const {
  thread_local std::vector<Stretch> stretches;
  thread_local std::vector<BorderClass> borders;
  thread_local std::vector<KRun> runs;
  thread_local std::vector<KRun> clipped;
  list_stretches(piece, stretches);
  borders.clear();
  runs.clear();
  for (auto first = stretches.begin(); first != stretches.end();) {
    const auto end =
        std::ranges::upper_bound(first, stretches.end(), first->pattern, {}, &Stretch::pattern);
    const std::size_t first_run = runs.size();
    list_runs(first->pattern, runs);
    borders.push_back({{first, end}, first_run, runs.size() - first_run});
    first = end;
  }
  const auto runs_of = [](const BorderClass& border) {
    return std::span(runs).subspan(border.first_run, border.run_count);
  };

  const int64_t word = call_.kernels->tiling.word_bytes;
  const int64_t columns = piece.right.count;
  Lines terms;
  Sums own_terms;
  if (const std::byte* given = call_.convolution.value().padding_terms) {
    terms = {given + piece.column * word, taps_, call_.n * word};
  } else if (sums_padding_terms_) {
    own_terms = {scratch_for(Scratch::padding_terms, taps_ * columns * word), columns * word};
    terms = {own_terms.data, taps_, own_terms.step};
  }
  for (int64_t block = 0; block < k_blocks_.count; ++block) {
    const int64_t k = k_blocks_.start(block);
    const int64_t end = k_blocks_.start(block + 1);
    Panels panels = panels_of(piece, block);
    for (const BorderClass& border : borders) {
      clipped.clear();
      if (call_.is_packed) {
        clip(runs_of(border), k, end, channel_step_, clipped);
      } else {
        clip_channels(runs_of(border), channels_, k, end, channel_step_, clipped);
      }
      if (clipped.empty() && block > 0) {
        continue;
      }
      if (call_.bounded != nullptr) {
        multiply_bounded(panels, piece.right.from_k(k), border.stretches, clipped, sums);
      } else {
        multiply(panels, border.stretches, clipped, sums);
      }
    }
    if (sums_padding_terms_) {
      sum_padding_terms(panels, end - k, own_terms);
    }
  }
  if (has_nan(terms, columns)) {
    for (const BorderClass& border : borders) {
      add_padding_terms(terms, columns, border.stretches, runs_of(border), sums);
    }
  }
}

}  // namespace frit::runtime::matmuls
