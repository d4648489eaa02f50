#include "runtime/cpu/matmul/block.h"

#include <cstring>
#include <vector>

namespace frit::runtime::matmuls {
namespace {

using Kind = MicrokernelShape::Kind;

/// Past this, halves are widened once into the cache, and not in every tile.
constexpr int64_t most_widening_rows = 12;

template <int Bytes>
void copy_elements(Lines source, int64_t depth, std::byte* to, int64_t step, int64_t depth_step) {
  for (int64_t line = 0; line < source.count; ++line) {
    for (int64_t k = 0; k < depth; ++k) {
      std::memcpy(to + line * step + k * depth_step,
                  source.data + line * source.step + k * source.depth_step, Bytes);
    }
  }
}

MicrokernelShape shape_for(const Tiling& tiling, Kind kind, int rows, int64_t columns) {
  const auto vectors = static_cast<int>(ceil_div(columns, tiling.lanes));
  return {kind, rows, vectors, columns % tiling.lanes != 0};
}

/// For a source that is contiguous along neither axis.
void pack_slowly(const MatmulKernels& kernels, Lines source, int64_t depth, std::byte* packed) {
  const Tiling& tiling = kernels.tiling;
  const int64_t row_bytes = int64_t{tiling.panel_columns} * tiling.right_bytes;
  std::byte* const gathered = room_for(Room::left, depth * row_bytes);
  gather(source, depth, tiling.right_bytes, gathered, tiling.right_bytes, row_bytes);
  pack(kernels, {gathered, source.count, tiling.right_bytes, row_bytes}, depth, packed, 0);
}

}  // namespace

std::byte* room_for(Room purpose, int64_t bytes) {
  struct alignas(cache_line) Line {
    std::byte bytes[cache_line];
  };
  thread_local std::array<std::vector<Line>, 4> rooms;
  std::vector<Line>& lines = rooms[static_cast<std::size_t>(purpose)];
  lines.resize(std::max<std::size_t>(lines.size(), ceil_div(bytes, cache_line)));
  return reinterpret_cast<std::byte*>(lines.data());
}

void gather(Lines source, int64_t depth, int bytes, std::byte* to, int64_t step,
            int64_t depth_step) {
  const auto wide = bytes == 4 ? copy_elements<4> : copy_elements<8>;
  (bytes == 2 ? copy_elements<2> : wide)(source, depth, to, step, depth_step);
}

void pack(const MatmulKernels& kernels, Lines source, int64_t depth, std::byte* packed,
          int64_t panel_step) {
  if (depth == 0) {
    return;
  }
  const Tiling& tiling = kernels.tiling;
  const int64_t columns = std::min<int64_t>(source.count, tiling.panel_columns);
  Strip strip{.right = source.data,
              .right_panel_step = columns * source.step,
              .result = {packed},
              .packed_panel_step = panel_step,
              .depth = depth,
              .panels = source.count / columns,
              .columns = columns};
  if (source.step == tiling.right_bytes) {
    strip.right_step = source.depth_step;
    kernels[shape_for(tiling, Kind::copy, 1, columns)](&strip);
  } else if (source.depth_step == tiling.right_bytes && depth >= 4) {
    strip.right_step = source.step;
    kernels[{Kind::transpose}](&strip);
  } else {
    for (int64_t panel = 0; panel < strip.panels; ++panel) {
      pack_slowly(kernels, source.part(panel * columns, (panel + 1) * columns), depth,
                  packed + panel * panel_step);
    }
  }
}

Panels::Panels(const MatmulKernels& kernels, Source source, Lines right, int64_t depth,
               int64_t rows, bool accumulate)
    : kernels_(kernels),
      depth_(depth),
      whole_panels_(right.count / kernels.tiling.panel_columns),
      edge_columns_(right.count % kernels.tiling.panel_columns),
      strip_{.accumulate = accumulate} {
  const Tiling& tiling = kernels.tiling;
  const int64_t whole_columns = right.count - edge_columns_;
  body_ = {tiling.widens() ? Kind::widening_outer : Kind::outer, right.data,
           tiling.panel_columns * right.step, right.depth_step};
  edge_ = body_;
  edge_.data += whole_panels_ * body_.panel_step;
  strip_.upcoming_panel_step = body_.panel_step;
  upcoming_ = reinterpret_cast<std::uintptr_t>(right.data);
  // The spare line keeps panels from falling on the same cache sets.
  const int64_t panel_step = depth * tiling.panel_bytes() + cache_line;
  if (source == Source::packed) {
    if (tiling.widens() && rows > most_widening_rows) {
      widen_packed(right, panel_step);
    }
    return;
  }
  const int64_t packed_panels = source == Source::unpacked ? whole_panels_ : 0;
  std::byte* const room = room_for(Room::right, (packed_panels + 1) * panel_step);
  if (packed_panels > 0) {
    pack(kernels, right.part(0, whole_columns), depth, room, panel_step);
    body_ = {Kind::outer, room, panel_step, tiling.panel_bytes()};
  }
  if (edge_columns_ > 0) {
    std::byte* const packed = room + packed_panels * panel_step;
    pack(kernels, right.part(whole_columns, right.count), depth, packed, 0);
    edge_ = {Kind::outer, packed, panel_step, tiling.panel_bytes()};
  }
}

void Panels::widen_packed(Lines right, int64_t panel_step) {
  const Tiling& tiling = kernels_.tiling;
  const int64_t panels = ceil_div(right.count, tiling.panel_columns);
  std::byte* const room = room_for(Room::right, panels * panel_step);
  for (int64_t panel = 0; panel < panels; ++panel) {
    const Lines narrow{body_.data + panel * body_.panel_step, tiling.panel_columns,
                       tiling.right_bytes, right.depth_step};
    pack(kernels_, narrow, depth_, room + panel * panel_step, 0);
  }
  body_ = {Kind::outer, room, panel_step, tiling.panel_bytes()};
  edge_ = body_;
  edge_.data += whole_panels_ * panel_step;
}

void Panels::prefetch(const std::byte* upcoming, int64_t total_depth) {
  const Tiling& tiling = kernels_.tiling;
  const int64_t bytes = depth_ * tiling.panel_columns * tiling.right_bytes;
  const int64_t step = ceil_div(bytes, std::max<int64_t>(total_depth / Strip::unroll, 1));
  // With so few tiles, memory is the limit anyway, and the processor's own prefetching does best.
  if (step <= 2 * cache_line) {
    upcoming_ = reinterpret_cast<std::uintptr_t>(upcoming);
    strip_.upcoming_step = std::min(step, cache_line);
  }
}

void Panels::multiply(int rows, std::span<const DepthRun> runs) {
  const Tiling& tiling = kernels_.tiling;
  strip_.runs = runs.data();
  strip_.run_count = std::ssize(runs);
  MicrokernelShape shape = shape_for(tiling, body_.kind, rows, tiling.panel_columns);
  // A thin tile takes several panels at once, to have enough sums in flight.
  const int widest = static_cast<int>(std::bit_floor<unsigned>(Tiling::outer_rows / rows));
  int64_t done = 0;
  for (const int at_once : {widest, 1}) {
    if (const int64_t tiles = (whole_panels_ - done) / at_once; tiles > 0) {
      shape.panels = at_once;
      run(body_, shape, done, tiles);
      done += tiles * at_once;
    }
  }
  if (edge_columns_ > 0) {
    strip_.columns = edge_columns_;
    run(edge_, shape_for(tiling, edge_.kind, rows, edge_columns_), 0, 1);
  }
  for (const DepthRun& each : runs) {
    upcoming_ += each.depth / Strip::unroll * strip_.upcoming_step;
  }
}

void Panels::run(const Part& part, MicrokernelShape shape, int64_t first_panel, int64_t tiles) {
  const int64_t panels_before = &part == &edge_ ? whole_panels_ : first_panel;
  strip_.right = part.data + first_panel * part.panel_step;
  strip_.right_panel_step = part.panel_step;
  strip_.right_step = part.depth_step;
  strip_.panels = tiles;
  strip_.upcoming = upcoming_ + panels_before * strip_.upcoming_panel_step;
  kernels_[shape](&strip_);
  for (int row = 0; row < shape.rows; ++row) {
    strip_.result[row] += tiles * shape.panels * kernels_.tiling.panel_bytes();
  }
}

}  // namespace frit::runtime::matmuls
