// A convolution is a matmul whose left rows are windows. Places whose windows have the same taps
// inside the image form a cohort, and are multiplied together over just those taps.

#include <cmath>
#include <cstring>
#include <numeric>
#include <ranges>

#include "runtime/cpu/matmul/job.h"

namespace frit::runtime::matmuls {

struct Convolver::Pixel {
  /// The reaches of all its axes, as one number.
  int64_t pattern = 0;
  /// Within the piece.
  int64_t row = 0;
  const std::byte* window = nullptr;
};

struct Convolver::Cohort {
  std::span<const Pixel> pixels;
  std::size_t first_run = 0;
  std::size_t run_count = 0;
};

namespace {

/// Appends the parts of the runs that lie in [first, end), as the depth of that layer counts them.
int64_t clip(std::span<const DepthRun> runs, int64_t first, int64_t end, int64_t left_step,
             std::vector<DepthRun>& clipped) {
  int64_t depth = 0;
  for (const DepthRun& run : runs) {
    const int64_t start = std::max(run.first, first);
    const int64_t length = std::min(run.first + run.depth, end) - start;
    if (length > 0) {
      clipped.push_back({run.left_offset + (start - run.first) * left_step, start - first, length});
      depth += length;
    }
  }
  return depth;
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
      channel_step_(call.left.strides.back() * call.kernels->tiling.element_bytes),
      layers_(call.depth, deepest_packed_layer(call.kernels->tiling)) {
  const ConvolutionCall& convolution = call.convolution.value();
  for (const Slide& slide : convolution.slides) {
    const int64_t step = call.left.strides[axes_.size() + 1] * call.kernels->tiling.element_bytes;
    axes_.push_back(plan_axis(slide, convolution.is_transposed, step));
    taps_ *= slide.taps;
  }
  channels_ = call.depth / taps_;
}

Convolver::Axis Convolver::plan_axis(const Slide& slide, bool is_transposed, int64_t step) {
  const int64_t common = std::gcd(slide.stride, slide.dilation);
  Axis axis{.taps = slide.taps,
            .tap_step = is_transposed ? slide.stride / common : 1,
            .image_step = (is_transposed ? -slide.dilation / common : slide.dilation) * step};
  axis.places.reserve(slide.places);
  for (int64_t place = 0; place < slide.places; ++place) {
    Reach reach;
    int64_t position = 0;
    if (is_transposed) {
      for (int64_t tap = slide.taps - 1; tap >= 0; --tap) {
        const int64_t spread = place + slide.padding - tap * slide.dilation;
        if (spread >= 0 && spread % slide.stride == 0 && spread / slide.stride < slide.size) {
          reach = {tap, reach.count + 1};
          position = spread / slide.stride;
        }
      }
    } else {
      const int64_t start = place * slide.stride - slide.padding;
      const int64_t first = start < 0 ? ceil_div(-start, slide.dilation) : 0;
      const bool ends_inside = start + (slide.taps - 1) * slide.dilation < slide.size;
      const int64_t end = ends_inside ? slide.taps : ceil_div(slide.size - start, slide.dilation);
      if (first < end) {
        reach = {first, end - first};
        position = start + first * slide.dilation;
      }
    }
    const auto known = std::find(axis.reaches.rbegin(), axis.reaches.rend(), reach);
    int64_t number = axis.reaches.rend() - known - 1;
    if (number < 0) {
      number = std::ssize(axis.reaches);
      axis.reaches.push_back(reach);
    }
    axis.places.push_back({number, position * step});
  }
  return axis;
}

void Convolver::list_pixels(const Piece& piece, std::vector<Pixel>& pixels) const {
  const Axis& last = axes_.back();
  const int64_t sample_step = call_.left.strides.front() * call_.kernels->tiling.element_bytes;
  pixels.clear();
  for (int64_t row = 0; row < piece.rows;) {
    int64_t line = (piece.row + row) / std::ssize(last.places);
    int64_t place = (piece.row + row) % std::ssize(last.places);
    Pixel start{.window = piece.left.data};
    int64_t weight = std::ssize(last.reaches);
    for (auto axis = axes_.rbegin() + 1; axis != axes_.rend(); ++axis) {
      const Place& outer = axis->places[line % std::ssize(axis->places)];
      start.pattern += outer.reach * weight;
      start.window += outer.offset;
      weight *= std::ssize(axis->reaches);
      line /= std::ssize(axis->places);
    }
    start.window += line * sample_step;
    for (; place < std::ssize(last.places) && row < piece.rows; ++place, ++row) {
      const Place& inner = last.places[place];
      pixels.push_back({start.pattern + inner.reach, row, start.window + inner.offset});
    }
  }
  if (!std::ranges::is_sorted(pixels, {}, &Pixel::pattern)) {
    std::ranges::stable_sort(pixels, {}, &Pixel::pattern);
  }
}

/// Appends a run for each tap of the pattern, in order, joining those that follow on in memory.
void Convolver::list_runs(int64_t pattern, std::vector<DepthRun>& runs) const {
  const std::size_t first_run = runs.size();
  int64_t count = 1;
  for (int64_t rest = pattern; const Axis& axis : std::views::reverse(axes_)) {
    count *= axis.reaches[rest % std::ssize(axis.reaches)].count;
    rest /= std::ssize(axis.reaches);
  }
  for (int64_t index = 0; index < count; ++index) {
    DepthRun run{.depth = channels_};
    int64_t rest = pattern;
    int64_t steps = index;
    int64_t weight = channels_;
    for (const Axis& axis : std::views::reverse(axes_)) {
      const Reach& reach = axis.reaches[rest % std::ssize(axis.reaches)];
      const int64_t step = steps % reach.count;
      run.left_offset += step * axis.image_step;
      run.first += (reach.first + step * axis.tap_step) * weight;
      weight *= axis.taps;
      rest /= std::ssize(axis.reaches);
      steps /= reach.count;
    }
    DepthRun* const last = runs.size() > first_run ? &runs.back() : nullptr;
    if (last != nullptr && last->first + last->depth == run.first &&
        last->left_offset + last->depth * channel_step_ == run.left_offset) {
      last->depth += run.depth;
    } else {
      runs.push_back(run);
    }
  }
}

bool Convolver::is_spoiled(int64_t tap, int64_t column) const {
  const auto is_nan =
      call_.kernels->tiling.element_bytes == 4 ? is_nan_at<float> : is_nan_at<double>;
  return is_nan(call_.convolution.value().padding_terms, tap * call_.columns + column);
}

/// Each term is 0, or NaN if a weight is not finite.
void Convolver::add_padding_terms(const Piece& piece, std::span<const Pixel> pixels,
                                  std::span<const DepthRun> runs, Sums sums) const {
  const int element = call_.kernels->tiling.element_bytes;
  for (int64_t tap = 0; tap < taps_; ++tap) {
    const bool is_inside = std::ranges::any_of(runs, [&](const DepthRun& run) {
      return run.first <= tap * channels_ && tap * channels_ < run.first + run.depth;
    });
    for (int64_t column = 0; column < piece.right.count && !is_inside; ++column) {
      if (!is_spoiled(tap, piece.column + column)) {
        continue;
      }
      for (const Pixel& pixel : pixels) {
        std::memset(sums.row(pixel.row) + column * element, 0xff, element);
      }
    }
  }
}

bool Convolver::has_padding_terms(const Piece& piece) const {
  const std::byte* const terms = call_.convolution.value().padding_terms;
  const int element = call_.kernels->tiling.element_bytes;
  for (int64_t tap = 0; tap < taps_ && terms != nullptr; ++tap) {
    // Only a NaN has a bit set beside its sign, and nearly always there is none.
    const std::byte* const row = terms + (tap * call_.columns + piece.column) * element;
    std::uint32_t bits = 0;
    for (int64_t at = 0; at < piece.right.count * element; at += 4) {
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
  thread_local std::vector<Pixel> pixels;
  thread_local std::vector<Cohort> cohorts;
  thread_local std::vector<DepthRun> runs;
  thread_local std::vector<DepthRun> clipped;
  list_pixels(piece, pixels);
  cohorts.clear();
  runs.clear();
  for (auto first = pixels.begin(); first != pixels.end();) {
    const auto end =
        std::ranges::upper_bound(first, pixels.end(), first->pattern, {}, &Pixel::pattern);
    const std::size_t first_run = runs.size();
    list_runs(first->pattern, runs);
    cohorts.push_back({{first, end}, first_run, runs.size() - first_run});
    first = end;
  }
  const auto runs_of = [](const Cohort& cohort) {
    return std::span(runs).subspan(cohort.first_run, cohort.run_count);
  };

  Outlet outlet(call_, piece, total_rows, piece.rows);
  const Sums sums = outlet.sums();
  for (int64_t layer = 0; layer < layers_.count; ++layer) {
    const int64_t k = layers_.start(layer);
    const int64_t end = layers_.start(layer + 1);
    Panels panels(*call_.kernels, Panels::Source::packed, piece.right.from_depth(k), end - k,
                  piece.rows, layer > 0);
    if (const std::byte* upcoming = layers_.upcoming(piece, layer)) {
      panels.prefetch(upcoming, piece.rows * (end - k) / Tiling::outer_rows);
    }
    Strip& tile = panels.tile();
    tile.left_depth_step = channel_step_;
    for (const Cohort& cohort : cohorts) {
      clipped.clear();
      if (clip(runs_of(cohort), k, end, channel_step_, clipped) == 0 && layer > 0) {
        continue;
      }
      for (std::span<const Pixel> rest = cohort.pixels; !rest.empty();) {
        const int rows = next_tile_rows(std::ssize(rest), Tiling::outer_rows);
        for (int row = 0; row < rows; ++row) {
          tile.left[row] = rest[row].window;
          tile.result[row] = sums.row(rest[row].row);
        }
        panels.multiply(rows, clipped);
        rest = rest.subspan(rows);
      }
    }
  }
  if (has_padding_terms(piece)) {
    for (const Cohort& cohort : cohorts) {
      add_padding_terms(piece, cohort.pixels, runs_of(cohort), sums);
    }
  }
  outlet.finish(sums, 0, piece.rows);
}

}  // namespace frit::runtime::matmuls
