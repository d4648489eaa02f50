#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <utility>

// Vectors for the runtime's own loops. Those are built ahead of time, once for each width that a
// processor may have, and `on_widest_lanes` chooses among them.
namespace frit::runtime {

/// The floats of one register. Every processor that frit runs on has registers of 16 bytes.
template <class Real, int bytes = 16>
class alignas(bytes) Lanes {
 public:
  static constexpr int count = bytes / sizeof(Real);

  Lanes() = default;
  /// Every lane has this value. Subtracting +0 changes no value, not even -0.
  Lanes(Real value) : values_(value - Vector{}) {}

  /// The address need not be aligned.
  static Lanes load(const void* address) {
    // A reference to a Vector would promise alignment, so this does not go through `holding`.
    Lanes lanes;
    lanes.values_ = *static_cast<const Loose*>(address);
    return lanes;
  }
  void store(void* address) const { *static_cast<Loose*>(address) = values_; }

  /// Lane k is lane `choose(k)` of the two vectors laid end to end.
  template <auto choose>
  static Lanes shuffled(const Lanes& first, const Lanes& second) {
    return [&]<int... lane>(std::integer_sequence<int, lane...>) {
      return holding(__builtin_shufflevector(first.values_, second.values_, choose(lane)...));
    }(std::make_integer_sequence<int, count>());
  }

  /// Exchanges lane j of vector k with lane k of vector j. Each round does that for one bit.
  template <int bit = count / 2>
  static void transpose(std::array<Lanes, count>& square) {
    constexpr auto lower = [](int lane) { return (lane & bit) != 0 ? count + lane - bit : lane; };
    constexpr auto upper = [](int lane) { return (lane & bit) != 0 ? count + lane : lane + bit; };
#pragma GCC unroll 16
    for (int index = 0; index < count; ++index) {
      if ((index & bit) == 0) {
        const Lanes first = square[index];
        square[index] = shuffled<lower>(first, square[index + bit]);
        square[index + bit] = shuffled<upper>(first, square[index + bit]);
      }
    }
    if constexpr (bit > 1) {
      transpose<bit / 2>(square);
    }
  }

  template <int half = count / 2>
  [[nodiscard]] Real sum() const {
    if constexpr (half == 0) {
      return values_[0];
    } else {
      constexpr auto opposite = [](int lane) { return lane ^ half; };
      return (*this + shuffled<opposite>(*this, *this)).template sum<half / 2>();
    }
  }

  Real operator[](int lane) const { return values_[lane]; }

  friend Lanes operator+(const Lanes& a, const Lanes& b) { return holding(a.values_ + b.values_); }
  friend Lanes operator-(const Lanes& a, const Lanes& b) { return holding(a.values_ - b.values_); }
  friend Lanes operator*(const Lanes& a, const Lanes& b) { return holding(a.values_ * b.values_); }
  friend Lanes operator/(const Lanes& a, const Lanes& b) { return holding(a.values_ / b.values_); }
  Lanes operator-() const { return holding(-values_); }
  Lanes& operator+=(const Lanes& other) { return *this = *this + other; }
  Lanes& operator-=(const Lanes& other) { return *this = *this - other; }

 private:
  using Vector [[gnu::vector_size(bytes)]] = Real;
  /// A vector in memory that has any address, and is also accessed as other types.
  using Loose [[gnu::vector_size(bytes), gnu::aligned(1), gnu::may_alias]] = Real;

  static Lanes holding(const Vector& values) {
    Lanes lanes;
    lanes.values_ = values;
    return lanes;
  }

  Vector values_;
};

/// The bytes in this processor's widest vectors: 16, 32 or 64. FRIT_VECTOR_BITS may lower it.
int widest_vector_bytes();

template <class Real>
int widest_lane_count() {
  return widest_vector_bytes() / static_cast<int>(sizeof(Real));
}

// All that `work` calls is inlined into these, and so is compiled for their instruction sets.

template <class Real, class Work>
[[gnu::flatten]] void on_16_bytes(const Work& work) {
  work.template operator()<Lanes<Real, 16>>();
}

#ifdef __x86_64__
template <class Real, class Work>
[[gnu::flatten, gnu::target("avx2")]] void on_32_bytes(const Work& work) {
  work.template operator()<Lanes<Real, 32>>();
}

template <class Real, class Work>
[[gnu::flatten, gnu::target("avx512f,avx512vl,avx512dq")]] void on_64_bytes(const Work& work) {
  work.template operator()<Lanes<Real, 64>>();
}
#endif

/// Runs `[&]<class Vector>() { ... }` with the widest Lanes that the processor has, up to
/// `most_bytes`. Loops should work on copies of what it captures, as a store may alias anything.
template <class Real>
void on_widest_lanes(const auto& work, [[maybe_unused]] int most_bytes = 64) {
#ifdef __x86_64__
  const int bytes = std::min(widest_vector_bytes(), most_bytes);
  if (bytes > 16) {
    return bytes == 64 ? on_64_bytes<Real>(work) : on_32_bytes<Real>(work);
  }
#endif
  on_16_bytes<Real>(work);
}

}  // namespace frit::runtime
