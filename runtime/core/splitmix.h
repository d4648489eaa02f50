#pragma once

#include <array>
#include <cstdint>

// SplitMix64, which gives the keys of random ops. Its whole state is a counter, so threads can
// share it without a lock: a seed starts it at `mix(seed)`, and each key is `mix(state += step)`.
namespace frit::runtime::splitmix {

inline constexpr std::uint64_t step = 0x9e3779b97f4a7c15;

/// `bits = (bits ^ (bits >> shift)) * factor`
struct Round {
  int shift;
  std::uint64_t factor;
};
inline constexpr std::array<Round, 3> rounds = {
    {{30, 0xbf58476d1ce4e5b9}, {27, 0x94d049bb133111eb}, {31, 1}}};

constexpr std::uint64_t mix(std::uint64_t bits) {
  for (const auto [shift, factor] : rounds) {
    bits = (bits ^ (bits >> shift)) * factor;
  }
  return bits;
}

/// A state for a generator that nobody has seeded.
std::uint64_t entropy();

}  // namespace frit::runtime::splitmix
