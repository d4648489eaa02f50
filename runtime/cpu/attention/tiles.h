#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <memory>

#include "ir/base/dtypes.h"
#include "runtime/core/allocator.h"
#include "runtime/core/half.h"
#include "runtime/core/rounding.h"
#include "runtime/cpu/attention/call.h"
#include "runtime/cpu/attention/kernels.h"

// Matmuls and copies of any sizes and strides, made of attention's microkernels.
namespace frit::runtime::attention {

using KernelShape = AttentionKernelShape;

constexpr unsigned flag_if(bool holds, unsigned flag) {
  return holds ? flag : 0;
}

// Single elements, for the layouts that no microkernel takes.

template <class Stored>
Stored load(const void* address) {
  Stored value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

template <class Stored>
void store(void* address, Stored value) {
  std::memcpy(address, &value, sizeof value);
}

template <class Real>
inline constexpr Real excluded = -std::numeric_limits<Real>::infinity();

/// A bool is 0 if true and -inf if false.
template <class Real>
Real read_real(const std::byte* address, DType dtype) {
  switch (dtype) {
    case DType::boolean:
      return *address == std::byte{0} ? excluded<Real> : 0;
    case DType::f16:
      return static_cast<Real>(load<Half>(address));
    case DType::bf16:
      return std::bit_cast<float>(std::uint32_t{load<std::uint16_t>(address)} << 16);
    default:
      return load<Real>(address);
  }
}

template <class Real>
void write_real(std::byte* address, DType dtype, Real value) {
  if (dtype == DType::f16) {
    store(address, static_cast<Half>(value));
  } else if (dtype == DType::bf16) {
    const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(value));
    const std::uint32_t to_even = bits + 0x7fff + ((bits >> 16) & 1);
    store(address, static_cast<std::uint16_t>(std::isnan(value) ? 0x7fc0 : to_even >> 16));
  } else {
    store(address, value);
  }
}

/// Uninitialised lines of `pitch` words, each as large as a real.
template <class Real>
class Scratch {
 public:
  Scratch() = default;
  Scratch(std::int64_t lines, std::int64_t pitch)
      : memory_(allocate((ir::SymInt(lines) * pitch * sizeof(Real)).constant())), pitch_(pitch) {}

  [[nodiscard]] Real* line(std::int64_t number = 0) const {
    return reinterpret_cast<Real*>(memory_.get()) + (number * pitch_);
  }
  [[nodiscard]] std::int64_t step() const { return pitch_ * sizeof(Real); }
  [[nodiscard]] Matrices matrix(std::int64_t first_line = 0) const {
    return {memory_.get() + (first_line * step()), 0, step(), sizeof(Real),
            sizeof(Real) == sizeof(float) ? DType::f32 : DType::f64};
  }
  void clear(std::int64_t lines) const { std::fill(line(), line(lines), 0); }

  /// An odd number of cache lines apart, rows spread over all of the cache's sets.
  static Scratch for_rows(std::int64_t rows, std::int64_t columns) {
    constexpr std::int64_t cache_line = 64 / sizeof(Real);
    return {rows, (ceil_div(columns, cache_line) | 1) * cache_line};
  }

 private:
  std::shared_ptr<std::byte> memory_;
  std::int64_t pitch_ = 0;
};

/// What turns a query's accumulators into its result.
template <class Real>
Real normalizer(const AttentionCall& call, Real total) {
  return total == 0 && (call.rules.zeroes_masked_rows || call.keys == 0) ? 0 : 1 / total;
}

/// Stores what the call wants to know of one query's softmax. `address_in(tensor)` gives the
/// query's row. The peak has left out any NaN, and the total has counted a row of -inf as zeros.
template <class Real>
void store_statistics(const AttentionCall& call, Real peak, Real total, const auto& address_in) {
  constexpr Real nan = std::numeric_limits<Real>::quiet_NaN();
  if (call.log_totals) {
    store(address_in(call.log_totals), total == 0 ? 0 : peak + std::log(total));
  }
  if (call.peaks) {
    store(address_in(call.peaks), std::isnan(total) && peak != -excluded<Real> ? nan : peak);
  }
  if (call.totals) {
    store(address_in(call.totals), peak == excluded<Real> ? nan : total);
  }
}

inline unsigned mask_flags(const AttentionCall& call) {
  return flag_if(bool(call.bias), KernelShape::has_bias) |
         flag_if(bool(call.allowed), KernelShape::has_gate);
}

/// Roughly the instructions in the forward pass over so many scores.
inline double cost_of(const AttentionCall& call, std::int64_t rows, std::int64_t keys, int lanes) {
  constexpr std::int64_t softmax_cost = 16;
  const auto per_score = static_cast<double>(call.width + call.value_width + softmax_cost);
  return static_cast<double>(rows) * static_cast<double>(keys + 1) * per_score / lanes;
}

template <class Real>
class Tiles {
 public:
  static constexpr std::int64_t bytes = sizeof(Real);

  /// How the rows of a tensor become lines of scratch.
  enum class Packing : std::uint8_t {
    reals,
    /// For a matmul whose K runs along the rows: each word has two neighbouring columns.
    column_pairs,
    /// For one whose K runs down the columns: each line has two rows.
    row_pairs,
  };

  explicit Tiles(const AttentionKernels& kernels)
      : kernels_(kernels), lanes_(lanes_of(kernels)), panel_lanes_(panel_lanes_of(kernels)) {}

  static int lanes_of(const AttentionKernels& kernels) {
    return kernels.target.vector_bytes / static_cast<int>(bytes);
  }
  static int panel_lanes_of(const AttentionKernels& kernels) {
    return kernels.panel_vectors() * lanes_of(kernels);
  }

 protected:
  template <class Arguments>
  void run(KernelShape shape, Arguments& arguments) const {
    kernels_.table[shape](&arguments);
  }

  static unsigned halves_flag(const Matrices& tensor) {
    return flag_if(ir::is_half(tensor.dtype), KernelShape::halves);
  }

  /// For any M. Tiles of few rows wait on their accumulators, so a short rest is evened out.
  void multiply(MatmulTiles tiles, std::int64_t m, int vectors, unsigned flags) const {
    constexpr int full = KernelShape::most_rows;
    flags |= tiles.left_k_step == bytes
                 ? unsigned{KernelShape::adjacent_k}
                 : flag_if(tiles.left_m_step == bytes, KernelShape::adjacent_m);
    const auto take = [&](std::int64_t count, int height) {
      if (count > 0 && height > 0) {
        tiles.tiles = count;
        run({.kind = KernelShape::Kind::matmul, .rows = height, .width = vectors, .flags = flags},
            tiles);
        tiles.left += count * height * tiles.left_m_step;
        tiles.result = static_cast<std::byte*>(tiles.result) + (count * height * tiles.result_step);
      }
    };
    const bool is_evened = m > full && m % full != 0 && m % full <= full / 2;
    const auto rest = static_cast<int>(m % full) + (is_evened ? full : 0);
    take((m - rest) / full, full);
    take(1, is_evened ? rest / 2 : 0);
    take(1, is_evened ? rest - (rest / 2) : rest);
  }

  /// The same for any N, which is rounded up to whole vectors. `kept` is alike for every panel.
  void multiply_panels(MatmulTiles tiles, std::int64_t m, std::int64_t n, unsigned flags) const {
    const std::int64_t right_bytes = (flags & KernelShape::halves) != 0 ? 2 : bytes;
    for (; n > 0; n -= panel_lanes_) {
      const std::int64_t columns = std::min<std::int64_t>(n, panel_lanes_);
      multiply(tiles, m, static_cast<int>(ceil_div(columns, lanes_)), flags);
      tiles.right = static_cast<const std::byte*>(tiles.right) + (columns * right_bytes);
      tiles.result = static_cast<Real*>(tiles.result) + columns;
    }
  }

  /// Pads each line with zeros to whole vectors, and returns whether all elements are finite.
  bool pack(const Matrices& source, std::int64_t rows, std::int64_t columns, Packing packing,
            const Matrices& lines) const {
    if (!source.has_contiguous_rows()) {
      return pack_elements(source, rows, columns, packing, lines);
    }
    const bool keeps_pairs = packing == Packing::column_pairs;
    const bool is_ragged = columns % (keeps_pairs ? 2 * lanes_ : lanes_) != 0;
    RowCopy arguments{source.data, source.row_step, lines.data, lines.row_step, rows, columns};
    using enum KernelShape::Kind;
    run({.kind = packing == Packing::row_pairs ? interleave : copy,
         .flags = (keeps_pairs ? unsigned{KernelShape::pairs} : halves_flag(source)) |
                  flag_if(is_ragged, KernelShape::ragged)},
        arguments);
    return arguments.is_finite != 0;
  }

  /// Writes lines of reals, which are padded to whole vectors, to the rows of a tensor.
  void unpack(const Matrices& lines, std::int64_t rows, std::int64_t columns,
              const Matrices& target) const {
    if (target.has_contiguous_rows() && ir::is_half(target.dtype)) {
      RowCopy arguments{lines.data, lines.row_step, target.data, target.row_step, rows, columns};
      const unsigned flags = flag_if(columns % lanes_ != 0, KernelShape::ragged);
      run({.kind = KernelShape::Kind::narrow, .flags = flags}, arguments);
      return;
    }
    for (std::int64_t row = 0; row < rows && columns > 0; ++row) {
      if (target.has_contiguous_rows()) {
        std::memcpy(target.row(row), lines.row(row), columns * bytes);
        continue;
      }
      for (std::int64_t column = 0; column < columns; ++column) {
        write_real(target.row(row) + (column * target.column_step), target.dtype,
                   load<Real>(lines.row(row) + (column * bytes)));
      }
    }
  }

  const AttentionKernels& kernels_;
  int lanes_;
  int panel_lanes_;

 private:
  [[nodiscard]] bool pack_elements(const Matrices& source, std::int64_t rows, std::int64_t columns,
                                   Packing packing, const Matrices& lines) const {
    constexpr std::int64_t half = 2;
    const std::int64_t words = packing == Packing::column_pairs ? ceil_div(columns, 2) : columns;
    const std::int64_t rows_per_line = packing == Packing::row_pairs ? 2 : 1;
    const std::int64_t step = packing == Packing::column_pairs ? half : bytes;
    bool is_finite = true;
    for (std::int64_t row = 0; row < rows; ++row) {
      std::byte* line = lines.row(row / rows_per_line);
      if (row % rows_per_line == 0) {
        std::memset(line, 0, round_up(words, lanes_) * bytes);
      }
      for (std::int64_t column = 0; column < columns; ++column) {
        const std::byte* from = source.row(row) + (column * source.column_step);
        std::byte* to = line + (column * step) + (row % rows_per_line * half);
        const Real value = read_real<Real>(from, source.dtype);
        is_finite &= std::isfinite(value);
        packing == Packing::reals ? store(to, value) : store(to, load<std::uint16_t>(from));
      }
    }
    return is_finite;
  }
};

}  // namespace frit::runtime::attention
