#include "runtime/cpu/matmul/packing.h"

#include <cstring>
#include <vector>

namespace frit::runtime::matmuls {
namespace {

using Kind = MicrokernelShape::Kind;

constexpr int tile_rows = Tiling::outer_rows;
constexpr int most_left_tiles = 8;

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

/// Makes the words of one step of `Rows` adjacent rows. The count is constant so that it
/// vectorises.
template <class Element, int Elements, int Rows>
void interleave(const std::byte* source, int64_t element_step, std::byte* words) {
  std::array<std::array<Element, Rows>, Elements> planes;
  for (int element = 0; element < Elements; ++element) {
    std::memcpy(&planes[element], source + element * element_step, sizeof planes[0]);
  }
  std::array<Element, Rows * Elements> mixed;
  for (int row = 0; row < Rows; ++row) {
#pragma GCC unroll 4
    for (int element = 0; element < Elements; ++element) {
      mixed[row * Elements + element] = planes[element][row];
    }
  }
  std::memcpy(words, &mixed, sizeof mixed);
}

/// Packs whole tiles of rows that lie side by side.
template <class Element, int Elements>
void pack_adjacent_rows(Lines rows, int64_t length, std::byte* to, int64_t tiles,
                        int64_t tile_step) {
  constexpr int64_t steps_ahead = 16 / Elements;
  constexpr int64_t source_bytes = tile_rows * sizeof(Element);
  constexpr int64_t tile_bytes = source_bytes * Elements;
  const int64_t element_step = rows.k_step / Elements;
  std::array<std::byte, most_left_tiles * tile_bytes> staged;
  for (int64_t k = 0; k < length; ++k) {
    const std::byte* words = rows.from_k(k).data;
    for (int element = 0; element < Elements; ++element) {
      const auto ahead = reinterpret_cast<std::uintptr_t>(words) + steps_ahead * rows.k_step +
                         element * element_step;
      for (int64_t at = 0; at < tiles * source_bytes; at += cache_line) {
        __builtin_prefetch(reinterpret_cast<const void*>(ahead + at));
      }
    }
    if constexpr (Elements > 1) {
      if (tiles == most_left_tiles) {
        interleave<Element, Elements, most_left_tiles * tile_rows>(words, element_step,
                                                                   staged.data());
      }
      for (int64_t tile = 0; tile < tiles % most_left_tiles; ++tile) {
        interleave<Element, Elements, tile_rows>(words + tile * source_bytes, element_step,
                                                 &staged[tile * tile_bytes]);
      }
      words = staged.data();
    }
    for (int64_t tile = 0; tile < tiles; ++tile) {
      std::memcpy(to + tile * tile_step + k * tile_bytes, words + tile * tile_bytes, tile_bytes);
    }
  }
}

/// Of the functions for elements of 1, 2, 4 and 8 bytes, the one for `bytes`.
template <class Function>
Function* for_size(int bytes, std::array<Function*, 4> functions) {
  return functions[std::countr_zero(static_cast<unsigned>(bytes))];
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

Lines pack_left(const Tiling& tiling, Lines rows, int64_t length) {
  const int64_t word = tiling.word_bytes;
  const int64_t tile_step = length * tile_rows * word + cache_line;
  std::byte* const packed = scratch_for(Scratch::left, most_left_tiles * tile_step);
  const int64_t tiles = std::min<int64_t>(whole_tiles_in(rows.count), most_left_tiles);
  if (tiles <= 0 || rows.step != tiling.left_bytes) {
    gather(rows.part(0, next_tile_rows(rows.count, tile_rows)), length, left_format(tiling), packed,
           word, tile_rows * word);
    return {packed, 1, tile_step};
  }
  auto* const pack = for_size(
      tiling.left_bytes,
      std::array{pack_adjacent_rows<std::uint8_t, 4>, pack_adjacent_rows<std::uint16_t, 2>,
                 pack_adjacent_rows<std::uint32_t, 1>, pack_adjacent_rows<std::uint64_t, 1>});
  pack(rows, length, packed, tiles, tile_step);
  return {packed, tiles, tile_step};
}

}  // namespace frit::runtime::matmuls
