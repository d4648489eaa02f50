#pragma once

#include <array>
#include <cstdint>

#include "runtime/core/array.h"

namespace frit::runtime::fft {

using std::int64_t;

/// Where the elements of a row go among the terms of butterflies.h.
struct Slots {
  /// The term of each element, or null if they are in order.
  const std::int32_t* places = nullptr;
  /// 0 for the real part of that term, and 1 for the imaginary part.
  int part = 0;
  /// If 1, each two elements make a term, and the first of them is `part`.
  int is_paired = 0;

  /// The number of the element's vector.
  [[nodiscard]] int64_t of(int64_t element) const {
    const int64_t term = element >> is_paired;
    return (2 * (places != nullptr ? places[term] : term)) + ((element & is_paired) ^ part);
  }
};

/// Moves consecutive rows of a real array of any layout to and from the lanes of the widest
/// vectors.
template <class Real>
class LaneRows {
 public:
  /// Lanes past the last of the array's `count` rows repeat that row.
  LaneRows(const Array& array, int64_t first, int64_t count);

  void read(int64_t length, Real* vectors, Slots slots) const;
  void write(int64_t length, const Real* vectors, Slots slots) const;

  /// Takes the elements for the real parts of complex numbers, and includes the imaginary parts
  /// between them.
  void include_imaginary_parts() { step_ /= 2; }

 private:
  static constexpr int most_lanes = 64 / sizeof(Real);

  template <class Vector>
  void read_as(int64_t length, Real* vectors, Slots slots) const;
  template <class Vector>
  void write_as(int64_t length, const Real* vectors, Slots slots) const;

  std::array<std::byte*, most_lanes> starts_;
  /// In bytes, from one element of a row to the next.
  int64_t step_;
  /// The same from one row to the next, or 0 if that varies.
  int64_t lane_step_ = 0;
  int rows_;
};

}  // namespace frit::runtime::fft
