#pragma once

#include <bit>
#include <cstdint>

// Processors round to f16 and bf16 from f32, but an f64 that goes through the nearest f32 is
// rounded twice: a value just beside a tie of two halves lands on the tie. Rounding to odd first
// keeps it on its own side.
namespace frit::ir {

/// The bits that an f64 drops on its way to a half. The 13 significant bits that remain are two
/// more than f16 has, and so few that f32 holds them even where bf16 is subnormal.
inline constexpr std::int64_t bits_below_halves = (std::int64_t{1} << 40) - 1;

/// A value that rounds, through f32, to the f16 and the bf16 that are nearest to `value`. Its last
/// bit is set if any bit was dropped.
inline double rounded_to_odd(double value) {
  const auto bits = std::bit_cast<std::int64_t>(value);
  const std::int64_t carry = (bits & bits_below_halves) + bits_below_halves;
  return std::bit_cast<double>((bits | carry) & ~bits_below_halves);
}

}  // namespace frit::ir
