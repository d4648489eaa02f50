#include "frontend/compile/fingerprint.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>
#include <random>
#include <span>

#include "runtime/eager/elements.h"

namespace frit::frontend {
namespace {

using runtime::Array;

/// How much of an array a spot check reads.
constexpr std::size_t sampled_bytes = 256;

std::span<const std::byte> memory_of(const Array& array) {
  const runtime::ByteRange range = byte_range(array);
  return {array.data + range.begin, array.data + range.end};
}

/// Whether all the memory between the first element and the last is the array's.
bool has_no_gaps(const Array& array) {
  return array.numel() == 0 || ir::is_dense(array.type());
}

const std::byte* element_at(const Array& array, std::int64_t position) {
  std::int64_t offset = 0;
  for (std::int64_t axis = array.rank(); axis-- > 0;) {
    offset += (position % array.sizes[axis]) * array.strides[axis];
    position /= array.sizes[axis];
  }
  return array.data + (offset * static_cast<std::int64_t>(size_of(array.dtype)));
}

bool is_zero(std::span<const std::byte> bytes) {
  return std::ranges::all_of(bytes, [](std::byte byte) { return byte == std::byte{}; });
}

}  // namespace

SpotCheck::SpotCheck(const Array& array) : spot_width_(size_of(array.dtype)) {
  // The candidates are runs of bytes, or single elements if other data may lie between those.
  const std::span<const std::byte> memory = memory_of(array);
  const bool takes_runs = has_no_gaps(array) && !memory.empty();
  auto count = static_cast<std::size_t>(array.numel());
  if (takes_runs) {
    spot_width_ = std::min(widest_spot, memory.size());
    count = (memory.size() + spot_width_ - 1) / spot_width_;
  }
  const auto candidate = [&](std::size_t index) -> std::span<const std::byte> {
    return takes_runs ? memory.subspan(std::min(index * spot_width_, memory.size() - spot_width_),
                                       spot_width_)
                      : std::span(element_at(array, static_cast<std::int64_t>(index)), spot_width_);
  };

  // One spot comes from each part. Evenly spaced spots could all fall in one column, so their
  // positions are pseudo-random.
  std::minstd_rand places;  // NOLINT(cert-msc32-c,cert-msc51-cpp): every run checks the same ones.
  const std::size_t parts = std::min(count, sampled_bytes / spot_width_);
  for (std::size_t part = 0; part < parts; ++part) {
    const std::size_t first = count * part / parts;
    const std::size_t length = (count * (part + 1) / parts) - first;
    const std::size_t start = places();
    std::span<const std::byte> chosen = candidate(first + (start % length));
    // Zeros would hide the scaling of a sparse weight.
    for (std::size_t step = 1; step < length && is_zero(chosen); ++step) {
      chosen = candidate(first + ((start + step) % length));
    }
    spots_.push_back({chosen.data(), {}});
    std::ranges::copy(chosen, spots_.back().bytes.begin());
  }
}

bool SpotCheck::passes() const {
  const auto all_match = [this](std::size_t width) {
    return std::ranges::all_of(spots_, [width](const Spot& spot) {
      return std::memcmp(spot.address, spot.bytes.data(), width) == 0;
    });
  };
  // With a constant width, the comparisons are inlined.
  return spot_width_ == widest_spot ? all_match(widest_spot) : all_match(spot_width_);
}

std::uint64_t checksum(const Array& array) {
  if (!has_no_gaps(array)) {
    const Array packed = runtime::eager::allocate_contiguous(array.dtype, array.sizes);
    runtime::eager::copy_elements(packed, array);
    return checksum(packed);
  }
  // The lanes are independent, so that they keep up with memory.
  using Lanes = std::array<std::uint64_t, 8>;
  const auto mix = [](std::uint64_t hash, std::uint64_t word) {
    constexpr std::uint64_t odd_multiplier = 0x9E3779B97F4A7C15;
    return std::rotl((hash ^ word) * odd_multiplier, 29);
  };
  Lanes hashes{};
  const auto absorb = [&](std::span<const std::byte> block) {
    Lanes words{};
    std::ranges::copy(block, std::as_writable_bytes(std::span(words)).begin());
    std::ranges::transform(hashes, words, hashes.begin(), mix);
  };
  std::span<const std::byte> rest = memory_of(array);
  for (; rest.size() >= sizeof(Lanes); rest = rest.subspan(sizeof(Lanes))) {
    absorb(rest.first(sizeof(Lanes)));
  }
  absorb(rest);
  return std::accumulate(hashes.begin(), hashes.end(), std::uint64_t{0}, mix);
}

}  // namespace frit::frontend
