#pragma once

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

  Vector values_;
};

}  // namespace frit::runtime
