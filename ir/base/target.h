#pragma once

#include <cstdint>

namespace frit::ir {

/// What schedules need to know of the processor.
struct Target {
  int vector_bytes = 32;
  int vector_registers = 16;
  /// The threads in a GPU's warp. It is 0 for a CPU.
  int warp_lanes = 0;
  /// Of the last cache that a CPU's core sees.
  std::int64_t cache_bytes = std::int64_t{32} << 20;

  [[nodiscard]] bool is_cpu() const { return warp_lanes == 0; }
  /// The columns of a product's right factor that are packed side by side. With six rows, their
  /// sums take three quarters of the registers.
  [[nodiscard]] int panel_columns(int element_bytes) const {
    return vector_registers / 8 * vector_bytes / element_bytes;
  }
};

}  // namespace frit::ir
