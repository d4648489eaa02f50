#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "ir/target.h"

namespace frit::runtime {

/// What a microkernel works on: a few rows of the left factor against a run of panels, which are
/// groups of adjacent columns of the right one. Steps are in bytes; counts are at least 1.
struct Strip {
  const std::byte* left = nullptr;
  std::int64_t left_row_step = 0;
  std::int64_t left_depth_step = 0;
  const std::byte* right = nullptr;
  std::int64_t right_panel_step = 0;
  /// Along whichever of depth and columns the kernel does not take to be contiguous.
  std::int64_t right_step = 0;
  std::byte* result = nullptr;
  /// Between rows, or between panels for the packing kernels.
  std::int64_t result_step = 0;
  std::int64_t depth = 0;
  std::int64_t panels = 0;
  /// In one panel.
  std::int64_t columns = 0;
  /// Non-zero to add to the result instead of replacing it.
  std::int64_t accumulate = 0;
  /// Memory to prefetch along the way, which need not be valid.
  std::uintptr_t upcoming = 0;
};

using Microkernel = void (*)(const Strip* strip);

/// Which microkernel is wanted.
struct MicrokernelShape {
  enum class Kind : std::uint8_t {
    /// Sums outer products in a tile of `rows` by `width` vectors. Panels are contiguous along
    /// columns, and are read in whole vectors.
    outer,
    /// Takes `rows` by `width` dot products. Both factors are contiguous along depth, and a vector
    /// deep or more.
    inner,
    /// Packs `width` vectors of each panel, from a source that is contiguous along columns.
    copy,
    /// Packs panels from a source that is contiguous along depth, and 16 bytes deep or more.
    transpose,
  };

  static constexpr int kinds = 4;
  static constexpr int most_rows = 6;
  static constexpr int most_width = 4;

  Kind kind = Kind::outer;
  int rows = 1;
  int width = 1;
  /// The last vector is partial: along depth for `inner`, and along columns for the others.
  bool ragged = false;
};

/// The sizes of register tiles. A packed panel is `depth` rows of `panel_columns()` elements.
struct Tiling {
  Tiling(int bytes, ir::Target target)
      : element_bytes(bytes),
        lanes(target.vector_bytes / bytes),
        panel_vectors(target.vector_registers / 8),
        inner_rows(target.vector_registers * 3 / 4 / inner_columns) {}

  [[nodiscard]] int panel_columns() const { return panel_vectors * lanes; }
  [[nodiscard]] int panel_bytes() const { return panel_columns() * element_bytes; }

  // Sums take three quarters of the registers, and operands the rest.
  static constexpr int outer_rows = 6;
  static constexpr int inner_columns = 4;
  int element_bytes;
  int lanes;
  int panel_vectors;
  int inner_rows;
};

/// The microkernels of one dtype. Each is generated when a product first needs it, since a program
/// uses few of them. Any number of threads may ask at once.
struct ProductKernels {
 public:
  struct Code {
    Microkernel kernel = nullptr;
    std::shared_ptr<const void> owner;
  };
  using Generator = std::function<Code(MicrokernelShape)>;

  ProductKernels(Tiling tiling, Generator generator)
      : tiling_(tiling), generator_(std::move(generator)) {}

  [[nodiscard]] const Tiling& tiling() const { return tiling_; }

  [[nodiscard]] Microkernel operator[](MicrokernelShape shape) const {
    const Microkernel kernel = slot_of(shape).load(std::memory_order_acquire);
    return kernel != nullptr ? kernel : generate(shape);
  }

 private:
  using Shape = MicrokernelShape;

  std::atomic<Microkernel>& slot_of(Shape shape) const {
    const int row = static_cast<int>(shape.kind) * Shape::most_rows + shape.rows - 1;
    return slots_[(row * Shape::most_width + shape.width - 1) * 2 + (shape.ragged ? 1 : 0)];
  }
  Microkernel generate(Shape shape) const;

  static constexpr int slot_count = Shape::kinds * Shape::most_rows * Shape::most_width * 2;

  Tiling tiling_;
  Generator generator_;
  mutable std::array<std::atomic<Microkernel>, slot_count> slots_{};
  mutable std::mutex mutex_;
  mutable std::vector<std::shared_ptr<const void>> owners_;
};

}  // namespace frit::runtime
