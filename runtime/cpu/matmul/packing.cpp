#include "runtime/cpu/matmul/packing.h"

#include <cstring>
#include <utility>
#include <vector>

#include "runtime/core/rounding.h"

namespace frit::runtime::matmuls {
namespace {

using Kind = MicrokernelShape::Kind;

/// Whole register tiles, and whole cache lines of halves.
constexpr int64_t most_packed_rows = 16 * int64_t{Tiling::outer_rows};

template <int Bytes>
void gather_elements(Lines source, int64_t length, std::byte* to, int64_t step, int64_t k_step) {
  for (int64_t line = 0; line < source.count; ++line) {
    for (int64_t k = 0; k < length; ++k) {
      std::memcpy(to + line * step + k * k_step,
                  source.data + line * source.step + k * source.k_step, Bytes);
    }
  }
}

/// For a source that is contiguous along neither axis.
void pack_slowly(const MatmulKernels& kernels, Lines source, int64_t length, std::byte* packed) {
  const Tiling& tiling = kernels.tiling;
  const StepFormat format = right_format(tiling);
  if (!tiling.widens()) {
    gather(source, length, format, packed, tiling.word_bytes, tiling.panel_bytes());
    // The kernels read whole vectors, and stale words there could raise floating-point flags.
    const int64_t used = source.count * tiling.word_bytes;
    for (int64_t k = 0; k < length; ++k) {
      std::memset(packed + k * tiling.panel_bytes() + used, 0, tiling.panel_bytes() - used);
    }
    return;
  }
  const int64_t row_bytes = int64_t{tiling.panel_columns} * format.bytes();
  std::byte* const gathered = scratch_for(Scratch::left, length * row_bytes);
  gather(source, length, format, gathered, format.bytes(), row_bytes);
  pack_right(kernels, {gathered, source.count, format.bytes(), row_bytes}, length, packed, 0);
}

void prefetch(const std::byte* base, int64_t offset, int64_t bytes) {
  const std::uintptr_t start = reinterpret_cast<std::uintptr_t>(base) + offset;
  for (std::uintptr_t line = start & -cache_line; line < start + bytes; line += cache_line) {
    __builtin_prefetch(reinterpret_cast<const void*>(line));
  }
}

/// Transposes square blocks of elements, with one row in each 16-byte vector.
template <class Element>
class Transposer {
 public:
  static constexpr int side = 16 / sizeof(Element);

  /// Copies at least `side` elements of each of at least `side` lines that lie side by side. Where
  /// a count is no multiple of that, the last block overlaps the one before.
  static void copy(Lines lines, int64_t length, std::byte* to, int64_t step) {
    const int64_t run_bytes = lines.count * lines.step;
    const int64_t lead = std::max<int64_t>(bytes_prefetched_ahead / run_bytes, side);
    for (int64_t next = 0; next < length; next += side) {
      const int64_t k = std::min(next, length - side);
      // Consecutive elements of a line may be too far apart for the processor to follow.
      if (lines.k_step != run_bytes) {
        for (int64_t ahead = k + lead; ahead < std::min(k + lead + side, length); ++ahead) {
          prefetch(lines.data, ahead * lines.k_step, run_bytes);
        }
      }
      for (int64_t first = 0; first < lines.count; first += side) {
        const int64_t line = std::min(first, lines.count - side);
        copy_block(lines.from_k(k).data + line * lines.step, lines.k_step,
                   to + line * step + k * lines.step, step);
      }
    }
  }

 private:
  using Vector [[gnu::vector_size(16)]] = Element;
  static constexpr int rounds = std::countr_zero(unsigned{side});
  static constexpr int64_t bytes_prefetched_ahead = 4096;

  /// Interleaves the lanes of two vectors, from lane `First` of each.
  template <int First, int... Lane>
  static Vector zip(Vector even, Vector odd, std::integer_sequence<int, Lane...> /*lanes*/) {
    return __builtin_shufflevector(even, odd, (First + Lane / 2 + Lane % 2 * side)...);
  }

  static void copy_block(const std::byte* from, int64_t from_step, std::byte* to, int64_t to_step) {
    constexpr auto lanes = std::make_integer_sequence<int, side>();
    Vector rows[side];
#pragma GCC unroll 16
    for (int row = 0; row < side; ++row) {
      std::memcpy(&rows[row], from + row * from_step, sizeof(Vector));
    }
    // Each round moves one bit of the row's number into the lane's, and one bit back.
#pragma GCC unroll 4
    for (int round = 0; round < rounds; ++round) {
      Vector zipped[side];
#pragma GCC unroll 8
      for (int row = 0; row < side / 2; ++row) {
        zipped[2 * row] = zip<0>(rows[row], rows[row + side / 2], lanes);
        zipped[2 * row + 1] = zip<side / 2>(rows[row], rows[row + side / 2], lanes);
      }
#pragma GCC unroll 16
      for (int row = 0; row < side; ++row) {
        rows[row] = zipped[row];
      }
    }
#pragma GCC unroll 16
    for (int row = 0; row < side; ++row) {
      std::memcpy(to + row * to_step, &rows[row], sizeof(Vector));
    }
  }
};

/// Of the functions for elements of 1, 2, 4 and 8 bytes, the one for `bytes`.
template <class Function>
Function* for_size(int bytes, std::array<Function*, 4> functions) {
  return functions[std::countr_zero(static_cast<unsigned>(bytes))];
}

/// Copies lines of single elements so that each is contiguous, and starts `step` after the last.
void straighten(Lines lines, int64_t length, int element_bytes, std::byte* to, int64_t step) {
  if (lines.step != element_bytes || std::min(lines.count, length) * element_bytes < 16) {
    gather(lines, length, {element_bytes}, to, step, element_bytes);
    return;
  }
  auto* const copy = for_size(
      element_bytes, std::array{Transposer<std::uint8_t>::copy, Transposer<std::uint16_t>::copy,
                                Transposer<std::uint32_t>::copy, Transposer<std::uint64_t>::copy});
  copy(lines, length, to, step);
}

/// Copies up to a panel of filters whose taps are adjacent, so that their columns are adjacent.
Filters with_adjacent_columns(const Tiling& tiling, Filters filters, int64_t length) {
  const int element = tiling.right_bytes;
  const Lines& columns = filters.columns;
  const int64_t channels = length * tiling.step_elements;
  const int64_t channel_step = columns.k_step / tiling.step_elements;
  const int64_t row_bytes = int64_t{tiling.panel_columns} * element;
  const int64_t channel_bytes = filters.taps * row_bytes;
  std::byte* const copy = scratch_for(Scratch::left, channels * channel_bytes);
  const int64_t taps_bytes = filters.taps * element;
  // In a convolution the channels follow the taps in memory, and in a transposed one the columns.
  const int64_t at_once = channel_step == taps_bytes ? channels : 1;
  for (int64_t channel = 0; channel < channels; channel += at_once) {
    if (columns.step == taps_bytes && channel + 2 < channels) {
      prefetch(columns.data, (channel + 2) * channel_step, columns.count * taps_bytes);
    }
    const Lines taps{columns.data + channel * channel_step, at_once * filters.taps, element,
                     columns.step};
    straighten(taps, columns.count, element, copy + channel * channel_bytes, row_bytes);
  }
  return {{copy, columns.count, element, tiling.step_elements * channel_bytes},
          filters.taps,
          row_bytes};
}

}  // namespace

std::byte* scratch_for(Scratch purpose, int64_t bytes) {
  struct alignas(cache_line) Line {
    std::byte bytes[cache_line];
  };
  thread_local std::array<std::vector<Line>, static_cast<int>(Scratch::last_step) + 1> buffers;
  std::vector<Line>& lines = buffers[static_cast<std::size_t>(purpose)];
  lines.resize(std::max<std::size_t>(lines.size(), ceil_div(bytes, cache_line)));
  return reinterpret_cast<std::byte*>(lines.data());
}

void gather(Lines source, int64_t length, StepFormat format, std::byte* to, int64_t step,
            int64_t k_step) {
  auto* const copy = for_size(
      format.element_bytes,
      std::array{gather_elements<1>, gather_elements<2>, gather_elements<4>, gather_elements<8>});
  const int64_t element_step = source.k_step / format.elements;
  for (int element = 0; element < format.elements; ++element) {
    copy(source, length, to, step, k_step);
    source.data += element_step;
    to += format.element_bytes;
  }
}

Lines pad_step(Lines source, int elements, StepFormat format, std::byte* to) {
  std::memset(to, 0, source.count * format.bytes());
  source.k_step /= format.elements;
  gather(source, elements, {format.element_bytes}, to, format.bytes(), format.element_bytes);
  return {to, source.count, format.bytes(), format.bytes()};
}

void pack_right(const MatmulKernels& kernels, Lines source, int64_t length, std::byte* packed,
                int64_t panel_step) {
  if (length == 0) {
    return;
  }
  const Tiling& tiling = kernels.tiling;
  const int64_t columns = std::min<int64_t>(source.count, tiling.panel_columns);
  MicrokernelArguments arguments{.right = source.data,
                                 .right_panel_step = columns * source.step,
                                 .result = {packed},
                                 .packed_panel_step = panel_step,
                                 .length = length,
                                 .panels = source.count / columns,
                                 .columns = columns};
  if (source.step == tiling.right_bytes) {
    arguments.right_step = source.k_step;
    kernels[tiling.shape(Kind::copy, 1, columns)](&arguments);
  } else if (source.k_step == tiling.right_step_bytes() && length >= 4) {
    arguments.right_step = source.step;
    kernels[{Kind::transpose}](&arguments);
  } else {
    for (int64_t panel = 0; panel < arguments.panels; ++panel) {
      pack_slowly(kernels, source.part(panel * columns, (panel + 1) * columns), length,
                  packed + panel * panel_step);
    }
  }
}

Lines pack_filters(const MatmulKernels& kernels, Filters filters, int64_t length) {
  const Tiling& tiling = kernels.tiling;
  const int64_t count = filters.columns.count;
  const int64_t tap_bytes = length * tiling.panel_bytes();
  const int64_t panel_step = filters.taps * tap_bytes;
  std::byte* const packed =
      scratch_for(Scratch::right, ceil_div(count, tiling.panel_columns) * panel_step);
  for (int64_t first = 0; first < count; first += tiling.panel_columns) {
    Filters panel = filters;
    panel.columns = filters.columns.part(first, std::min(first + tiling.panel_columns, count));
    if (panel.taps > 1 && panel.tap_step == tiling.right_bytes) {
      panel = with_adjacent_columns(tiling, panel, length);
    }
    std::byte* const to = packed + first / tiling.panel_columns * panel_step;
    for (int64_t tap = 0; tap < panel.taps; ++tap) {
      pack_right(kernels, panel.columns, length, to + tap * tap_bytes, 0);
      panel.columns.data += panel.tap_step;
    }
  }
  return {packed, count, panel_step / tiling.panel_columns, tiling.panel_bytes()};
}

Lines pack_left(const Tiling& tiling, Lines rows, int64_t length) {
  // A few more rows are better than a thin tile after these.
  rows.count = rows.count < most_packed_rows + Tiling::outer_rows ? rows.count : most_packed_rows;
  // An odd number of cache lines, so that the rows do not crowd one set of the cache.
  const int64_t step = (ceil_div(length * tiling.word_bytes, cache_line) | 1) * cache_line;
  std::byte* const packed = scratch_for(Scratch::left, rows.count * step);
  rows.k_step /= tiling.step_elements;
  straighten(rows, length * tiling.step_elements, tiling.left_bytes, packed, step);
  return {packed, rows.count, step, tiling.word_bytes};
}

}  // namespace frit::runtime::matmuls
