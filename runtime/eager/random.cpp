#include <bit>
#include <cmath>
#include <numbers>

#include "ir/ops/promotion.h"
#include "ir/types/layout.h"
#include "runtime/eager/elements.h"
#include "runtime/eager/table.h"

namespace frit::runtime::eager {
namespace {

/// Threefry-2x32 with 20 rounds, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3".
std::uint64_t threefry(std::uint64_t key, std::uint64_t counter) {
  constexpr int rotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
  const auto key_low = static_cast<std::uint32_t>(key);
  const auto key_high = static_cast<std::uint32_t>(key >> 32);
  const std::uint32_t keys[] = {key_low, key_high, key_low ^ key_high ^ 0x1BD11BDA};

  std::uint32_t low = static_cast<std::uint32_t>(counter) + key_low;
  std::uint32_t high = static_cast<std::uint32_t>(counter >> 32) + key_high;
#pragma GCC unroll 20
  for (std::uint32_t round = 0; round < 20; ++round) {
    const int rotation = rotations[round % 8];
    low += high;
    high = ((high << rotation) | (high >> (32 - rotation))) ^ low;
    if (round % 4 == 3) {
      const std::uint32_t injection = round / 4 + 1;
      low += keys[injection % 3];
      high += keys[(injection + 1) % 3] + injection;
    }
  }
  return std::uint64_t{high} << 32 | low;
}

/// Sets each element to `distribution(bits)`.
template <class Distribution>
void draw(const Array& out, const Array& key, const Distribution& distribution) {
  const auto key_bits = static_cast<std::uint64_t>(read_elements<std::int64_t>(key).front());
  std::uint64_t counter = 0;
  decltype(distribution(0)) values[max_run_length];
  for_each_run({out}, [&](std::span<const Run> runs) {
    const Run run = runs[0];
    for (std::int64_t index = 0; index < run.count; ++index) {
      values[index] = distribution(threefry(key_bits, counter++));
    }
    store(run, values);
  });
}

void random_bits(const Array& out, const Array& key) {
  draw(out, key, [](std::uint64_t bits) { return static_cast<std::int64_t>(bits); });
}

/// Each part of a complex number is a draw of its own.
Array reals_of(const Array& out) {
  return ir::is_complex(out.dtype) ? out.view(ir::as_parts(out.type())) : out;
}

void uniform(const Array& out, const Array& key) {
  const std::uint64_t levels = std::uint64_t{1} << ir::significand_bits(ir::real_dtype(out.dtype));
  draw(reals_of(out), key, [levels](std::uint64_t bits) {
    return static_cast<double>(bits & (levels - 1)) / static_cast<double>(levels);
  });
}

/// Strictly between 0 and 1, from the low 32 bits.
double fraction(std::uint64_t bits) {
  return (static_cast<std::int32_t>(bits) + 0.5) / 0x1p32 + 0.5;
}

// The C library's last bits vary, so these two are series that any device can follow exactly.

double logarithm(double x) {
  const auto bits = std::bit_cast<std::int64_t>(x);
  const std::int64_t exponent = (bits - std::bit_cast<std::int64_t>(std::numbers::sqrt2 / 2)) >> 52;
  const auto mantissa = std::bit_cast<double>(bits - (exponent << 52));
  const double ratio = (mantissa - 1) / (mantissa + 1);
  double series = 0;
#pragma GCC unroll 10
  for (int power = 19; power > 0; power -= 2) {
    series = (series * (ratio * ratio)) + (2.0 / power);
  }
  return (static_cast<double>(exponent) * std::numbers::ln2) + (ratio * series);
}

double sine(double angle) {
  double series = 1;
#pragma GCC unroll 10
  for (int power = 21; power > 1; power -= 2) {
    series = (series * (angle * angle * (-1.0 / (power * (power - 1))))) + 1;
  }
  return angle * series;
}

void normal(const Array& out, const Array& key) {
  const double variance = ir::is_complex(out.dtype) ? 0.5 : 1;
  draw(reals_of(out), key, [variance](std::uint64_t bits) {
    const double radius = std::sqrt(-2 * variance * logarithm(fraction(bits)));
    return radius * sine(2 * std::numbers::pi * (std::abs(fraction(bits >> 32) - 0.5) - 0.25));
  });
}

void randint(const Array& out, const Array& key, std::int64_t low, std::int64_t high) {
  if (INT32_MIN <= low && high <= INT32_MAX) {
    draw(out, key, [low, high](std::uint64_t bits) {
      return low + static_cast<std::int64_t>(bits & INT64_MAX) % (high - low);
    });
    return;
  }
  // A remainder would favour the low end of a wide range, so a fraction of 128 bits is scaled.
  __extension__ using Wide = unsigned __int128;
  const Wide count = static_cast<std::uint64_t>(high) - static_cast<std::uint64_t>(low);
  const auto second_key = ~static_cast<std::uint64_t>(read_elements<std::int64_t>(key).front());
  std::uint64_t counter = 0;
  draw(out, key, [&](std::uint64_t bits) {
    const Wide scaled = (bits * count) + ((threefry(second_key, counter++) * count) >> 64);
    return static_cast<std::int64_t>(low + static_cast<std::uint64_t>(scaled >> 64));
  });
}

}  // namespace

std::vector<Kernel> random_kernels() {
  return {
      {"random_bits", kernel<random_bits>}, {"rand", kernel<uniform>},
      {"rand_like", kernel<uniform>},       {"randn", kernel<normal>},
      {"randn_like", kernel<normal>},       {"randint", kernel<randint>},
  };
}

}  // namespace frit::runtime::eager
