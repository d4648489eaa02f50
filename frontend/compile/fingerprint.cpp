#include "frontend/compile/fingerprint.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <random>
#include <span>

#include "runtime/core/threads.h"
#include "runtime/gpu/context.h"

namespace frit::frontend {
namespace {

using runtime::Array;

/// How much of an array a spot check reads.
constexpr std::size_t sampled_bytes = 256;
/// A checksum is the sum of the hashes of pieces, which threads share.
constexpr std::int64_t piece_bytes = 64 << 10;
constexpr std::int64_t least_piece_cost = 40;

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

/// An array's elements as stretches of adjacent bytes, in no particular order.
struct Runs {
  /// The first element of each stretch.
  Array starts;
  std::int64_t bytes;
};

Runs runs_of(const Array& array) {
  const auto width = static_cast<std::int64_t>(size_of(array.dtype));
  Runs runs{{.dtype = array.dtype, .data = array.data}, width};
  detail::SmallVector<std::pair<std::int64_t, std::int64_t>, 5> strides_and_sizes;
  for (std::int64_t axis = 0; axis < array.rank(); ++axis) {
    const std::int64_t stride = array.strides[axis];
    if (stride != 0 && array.sizes[axis] > 1) {
      strides_and_sizes.push_back({std::abs(stride), array.sizes[axis]});
      runs.starts.data += std::min<std::int64_t>(stride, 0) * (array.sizes[axis] - 1) * width;
    }
  }
  std::ranges::sort(strides_and_sizes);
  for (const auto& [stride, size] : strides_and_sizes) {
    if (stride * width == runs.bytes) {
      runs.bytes *= size;
    } else {
      runs.starts.sizes.insert(runs.starts.sizes.begin(), size);
      runs.starts.strides.insert(runs.starts.strides.begin(), stride);
    }
  }
  return runs;
}

bool is_zero(std::span<const std::byte> bytes) {
  return std::ranges::all_of(bytes, [](std::byte byte) { return byte == std::byte{}; });
}

}  // namespace

SpotCheck::SpotCheck(const Array& array) : spot_width_(size_of(array.dtype)) {
  if (array.device.is_gpu()) {
    return;
  }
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

std::uint64_t checksum(const Array& array, int threads) {
  if (array.numel() == 0) {
    return 0;
  }
  if (array.device.is_gpu()) {
    return checksum(runtime::gpu::copy_to({}, array), threads);
  }
  const Runs runs = runs_of(array);
  const std::int64_t pieces_a_run = (runs.bytes + piece_bytes - 1) / piece_bytes;
  const std::int64_t piece_cost = least_piece_cost + (std::min(runs.bytes, piece_bytes) / 8);
  std::atomic<std::uint64_t> sum = 0;
  const auto add_pieces = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
    std::uint64_t partial = 0;
    for (std::int64_t piece = begin; piece < end; ++piece) {
      const std::int64_t skipped = piece % pieces_a_run * piece_bytes;
      partial += XXH3_64bits_withSeed(element_at(runs.starts, piece / pieces_a_run) + skipped,
                                      std::min(piece_bytes, runs.bytes - skipped), piece);
    }
    sum += partial;
  };
  runtime::parallel_for(runs.starts.numel() * pieces_a_run, piece_cost, threads, add_pieces);
  return sum;
}

}  // namespace frit::frontend
