#include "runtime/cpu/matmul/panels.h"

#include "runtime/core/rounding.h"

namespace frit::runtime::matmuls {
namespace {

using Kind = MicrokernelShape::Kind;

/// Past this, halves are widened once into the cache, and not in every tile.
constexpr int64_t most_widening_rows = 12;

}  // namespace

void aim(MicrokernelArguments& arguments, Lines left, Sums sums) {
  for (int row = 0; row < left.count; ++row) {
    arguments.left[row] = left.data + row * left.step;
    arguments.result[row] = sums.row(row);
  }
  arguments.left_k_step = left.k_step;
}

Panels::Panels(const MatmulKernels& kernels, Source source, Lines right, int64_t length,
               int64_t rows, bool accumulate)
    : kernels_(kernels),
      length_(length),
      whole_panels_(right.count / kernels.tiling.panel_columns),
      edge_columns_(right.count % kernels.tiling.panel_columns),
      arguments_{.accumulate = accumulate} {
  const Tiling& tiling = kernels.tiling;
  const int64_t whole_columns = right.count - edge_columns_;
  const bool converts = tiling.widens() || (tiling.interleaves() && source != Source::packed);
  body_ = {converts ? Kind::converting_outer : Kind::outer, right.data,
           tiling.panel_columns * right.step, right.k_step};
  edge_ = body_;
  edge_.data += whole_panels_ * body_.panel_step;
  arguments_.upcoming_panel_step = body_.panel_step;
  upcoming_ = reinterpret_cast<std::uintptr_t>(right.data);
  // The spare line keeps panels from falling on the same cache sets.
  const int64_t panel_step = length * tiling.panel_bytes() + cache_line;
  if (source == Source::packed) {
    if (tiling.widens() && rows > most_widening_rows) {
      widen_packed(right, panel_step);
    }
    return;
  }
  const int64_t packed_panels = source == Source::unpacked ? whole_panels_ : 0;
  std::byte* const scratch = scratch_for(Scratch::right, (packed_panels + 1) * panel_step);
  if (packed_panels > 0) {
    pack_right(kernels, right.part(0, whole_columns), length, scratch, panel_step);
    body_ = {Kind::outer, scratch, panel_step, tiling.panel_bytes()};
  }
  if (edge_columns_ > 0) {
    std::byte* const packed = scratch + packed_panels * panel_step;
    pack_right(kernels, right.part(whole_columns, right.count), length, packed, 0);
    edge_ = {Kind::outer, packed, panel_step, tiling.panel_bytes()};
  }
}

void Panels::widen_packed(Lines right, int64_t panel_step) {
  const Tiling& tiling = kernels_.tiling;
  const int64_t panels = ceil_div(right.count, tiling.panel_columns);
  std::byte* const scratch = scratch_for(Scratch::right, panels * panel_step);
  for (int64_t panel = 0; panel < panels; ++panel) {
    const Lines narrow{body_.data + panel * body_.panel_step, tiling.panel_columns,
                       tiling.right_bytes, right.k_step};
    pack_right(kernels_, narrow, length_, scratch + panel * panel_step, 0);
  }
  body_ = {Kind::outer, scratch, panel_step, tiling.panel_bytes()};
  edge_ = body_;
  edge_.data += whole_panels_ * panel_step;
}

void Panels::bound(Kind kind, const std::byte* terms) {
  body_.kind = edge_.kind = kind;
  terms_ = terms;
}

void Panels::prefetch(const std::byte* upcoming, int64_t total_length) {
  const Tiling& tiling = kernels_.tiling;
  const int64_t bytes = length_ * tiling.panel_columns * tiling.right_step_bytes();
  const int64_t step =
      ceil_div(bytes, std::max<int64_t>(total_length / MicrokernelArguments::unroll, 1));
  // With so few tiles, memory is the limit anyway, and the processor's own prefetching does best.
  if (step <= 2 * cache_line) {
    upcoming_ = reinterpret_cast<std::uintptr_t>(upcoming);
    arguments_.upcoming_step = std::min(step, cache_line);
  }
}

void Panels::multiply(std::span<const RowPointers> rows, int64_t left_k_step,
                      std::span<const KRun> runs) {
  for (std::size_t row = 0; row < rows.size(); ++row) {
    arguments_.left[row] = rows[row].left;
    arguments_.result[row] = rows[row].sums;
  }
  arguments_.left_k_step = left_k_step;
  multiply_tiles(static_cast<int>(rows.size()), 1, runs);
}

void Panels::multiply(Lines left, int64_t tiles, int64_t left_tile_step, Sums sums,
                      std::span<const KRun> runs) {
  aim(arguments_, left, sums);
  arguments_.left_tile_step = left_tile_step;
  arguments_.result_tile_step = left.count * sums.step;
  multiply_tiles(static_cast<int>(left.count), tiles, runs);
}

void Panels::multiply(Lines left, Sums sums, std::span<const KRun> runs) {
  for (int64_t row = 0; row < left.count;) {
    const int rows = next_tile_rows(left.count - row, Tiling::outer_rows);
    const int64_t tiles = std::max<int64_t>(whole_tiles_in(left.count - row), 1);
    multiply(left.part(row, row + rows), tiles, rows * left.step, {sums.row(row), sums.step}, runs);
    row += tiles * rows;
  }
}

void Panels::multiply_tiles(int rows, int64_t tiles, std::span<const KRun> runs) {
  const Tiling& tiling = kernels_.tiling;
  arguments_.row_tiles = tiles;
  arguments_.upcoming_tile_step = 0;
  for (const KRun& each : runs) {
    arguments_.upcoming_tile_step +=
        each.length / MicrokernelArguments::unroll * arguments_.upcoming_step;
  }
  arguments_.runs = runs.data();
  arguments_.run_count = std::ssize(runs);
  MicrokernelShape shape = tiling.shape(body_.kind, rows, tiling.panel_columns);
  int64_t done = 0;
  for (const int at_once : {Tiling::panels_at_once(body_.kind, rows), 1}) {
    if (const int64_t count = (whole_panels_ - done) / at_once; count > 0) {
      shape.panels = at_once;
      run(body_, shape, done, count);
      done += count * at_once;
    }
  }
  if (edge_columns_ > 0) {
    arguments_.columns = edge_columns_;
    run(edge_, tiling.shape(edge_.kind, rows, edge_columns_), 0, 1);
  }
  upcoming_ += tiles * arguments_.upcoming_tile_step;
}

void Panels::run(const Part& part, MicrokernelShape shape, int64_t first_panel, int64_t tiles) {
  const int64_t panels_before = &part == &edge_ ? whole_panels_ : first_panel;
  arguments_.right = part.data + first_panel * part.panel_step;
  arguments_.right_panel_step = part.panel_step;
  arguments_.right_step = part.k_step;
  arguments_.panels = tiles;
  arguments_.upcoming = upcoming_ + panels_before * arguments_.upcoming_panel_step;
  arguments_.terms =
      terms_ == nullptr ? nullptr : terms_ + panels_before * kernels_.tiling.panel_bytes();
  kernels_[shape](&arguments_);
  for (int row = 0; row < shape.rows; ++row) {
    arguments_.result[row] += tiles * shape.panels * kernels_.tiling.panel_bytes();
  }
}

}  // namespace frit::runtime::matmuls
