#pragma once

// Two ways to notice that an array has been written by code that told nobody.

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "runtime/core/array.h"

namespace frit::frontend {

/// Remembers some bytes from all over an array, or all of a small one. Reading them again is cheap
/// enough for every call, and shows any write that changes the whole array. A GPU's memory
/// cannot be read so cheaply, and always passes.
class SpotCheck {
 public:
  explicit SpotCheck(const runtime::Array& array);

  /// Whether the bytes are unchanged. The array's memory must still be there.
  [[nodiscard]] bool passes() const;

 private:
  static constexpr std::size_t widest_spot = 32;

  struct Spot {
    const std::byte* address;
    std::array<std::byte, widest_spot> bytes;
  };

  std::size_t spot_width_;
  std::vector<Spot> spots_;
};

/// A hash of all the elements, which takes as long as reading them.
std::uint64_t checksum(const runtime::Array& array, int threads = 1);

}  // namespace frit::frontend
