#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <utility>

namespace frit::runtime {

/// The floats of one 128-bit register, which every processor that frit runs on has. It is for the
/// runtime's own loops, which are built ahead of time and so cannot assume wider vectors.
template <class Real>
class Lanes {
 public:
  static constexpr int count = 16 / sizeof(Real);

  Lanes() = default;
  /// Every lane has this value.
  Lanes(Real value) : Lanes(of([value](int /*lane*/) { return value; })) {}

  /// Lane k is `value_in(k)`.
  static Lanes of(const auto& value_in) {
    return [&]<int... lane>(std::integer_sequence<int, lane...>) {
      return holding(Vector{value_in(lane)...});
    }(std::make_integer_sequence<int, count>());
  }
  /// The address need not be aligned.
  static Lanes load(const void* address) {
    Lanes lanes;
    std::memcpy(&lanes.values_, address, sizeof(Vector));
    return lanes;
  }
  void store(void* address) const { std::memcpy(address, &values_, sizeof(Vector)); }

  Real operator[](int lane) const { return values_[lane]; }

  /// Exchanges lane j of vector k with lane k of vector j.
  friend void transpose(std::array<Lanes, count>& square) {
    // Interleaving the first half of the vectors with the second does one bit of the exchange.
#pragma GCC unroll 2
    for (int done = 1; done < count; done *= 2) {
      const std::array<Lanes, count> old = square;
#pragma GCC unroll 4
      for (int index = 0; index < count; ++index) {
        square[index] = interleaved(old[index / 2], old[(index + count) / 2], index % 2 == 1);
      }
    }
  }

  friend Lanes operator+(Lanes left, Lanes right) { return holding(left.values_ + right.values_); }
  friend Lanes operator-(Lanes left, Lanes right) { return holding(left.values_ - right.values_); }
  friend Lanes operator*(Lanes left, Lanes right) { return holding(left.values_ * right.values_); }
  friend Lanes operator/(Lanes left, Lanes right) { return holding(left.values_ / right.values_); }
  Lanes operator-() const { return holding(-values_); }
  Lanes& operator+=(Lanes other) { return *this = *this + other; }
  Lanes& operator-=(Lanes other) { return *this = *this - other; }
  Lanes& operator*=(Lanes other) { return *this = *this * other; }

 private:
  using Vector [[gnu::vector_size(16)]] = Real;

  static Lanes holding(Vector values) {
    Lanes lanes;
    lanes.values_ = values;
    return lanes;
  }

  /// Lanes from each in turn, out of their lower or their upper halves.
  static Lanes interleaved(Lanes first, Lanes second, bool is_upper) {
    const Vector a = first.values_;
    const Vector b = second.values_;
    if constexpr (count == 2) {
      return holding(is_upper ? __builtin_shufflevector(a, b, 1, 3)
                              : __builtin_shufflevector(a, b, 0, 2));
    } else {
      return holding(is_upper ? __builtin_shufflevector(a, b, 2, 6, 3, 7)
                              : __builtin_shufflevector(a, b, 0, 4, 1, 5));
    }
  }

  Vector values_;
};

}  // namespace frit::runtime
