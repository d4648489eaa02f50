#include "frontend/sandbox.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <ranges>
#include <utility>

#include "runtime/allocator.h"
#include "runtime/eager/elements.h"

namespace frit::frontend {
namespace {

using runtime::Array;

Sandbox*& entered_sandbox() {
  thread_local Sandbox* sandbox = nullptr;
  return sandbox;
}

/// Arrays whose byte ranges are chained together.
struct Cluster {
  std::byte* begin;
  std::byte* end;
  std::vector<const Array*> arrays;
  bool must_copy;
};

std::vector<Cluster> clusters_of(std::span<const Array> originals,
                                 std::span<const Array> neighbours) {
  std::vector<Cluster> singles;
  for (const bool must_copy : {true, false}) {
    for (const Array& array : must_copy ? originals : neighbours) {
      const runtime::ByteRange range = byte_range(array);
      if (range.begin != range.end) {
        singles.push_back({array.data + range.begin, array.data + range.end, {&array}, must_copy});
      }
    }
  }
  std::ranges::sort(singles, {}, &Cluster::begin);

  std::vector<Cluster> clusters;
  for (const Cluster& single : singles) {
    if (clusters.empty() || clusters.back().end <= single.begin) {
      clusters.push_back(single);
    } else {
      clusters.back().end = std::max(clusters.back().end, single.end);
      clusters.back().arrays.push_back(single.arrays.front());
      clusters.back().must_copy |= single.must_copy;
    }
  }
  return clusters;
}

/// Zeroed memory with the same alignment, since a kernel's faults may depend on that.
std::shared_ptr<std::byte> memory_like(const Cluster& cluster) {
  const std::size_t bytes = cluster.end - cluster.begin;
  const std::size_t skew =
      reinterpret_cast<std::uintptr_t>(cluster.begin) % runtime::allocation_alignment;
  std::shared_ptr<std::byte> memory = runtime::allocate(skew + bytes);
  std::byte* const first = memory.get() + skew;
  std::memset(first, 0, bytes);
  return {std::move(memory), first};
}

}  // namespace

Sandbox::Sandbox(std::span<const Array> originals, std::span<const Array> neighbours,
                 PrivateGenerator generator)
    : generator_(generator) {
  for (const Cluster& cluster : clusters_of(originals, neighbours)) {
    if (cluster.must_copy) {
      regions_.push_back({cluster.begin, cluster.end, memory_like(cluster)});
      for (const Array* array : cluster.arrays) {
        runtime::eager::copy_elements(relocated(*array), *array);
      }
    }
  }
}

Sandbox::~Sandbox() {
  for (const Undo& undo : std::views::reverse(undos_)) {
    runtime::eager::copy_elements(undo.target, undo.saved);
  }
}

Sandbox::Entered::Entered(Sandbox& sandbox) : outer_(std::exchange(entered_sandbox(), &sandbox)) {}

Sandbox::Entered::~Entered() {
  entered_sandbox() = outer_;
}

Sandbox* Sandbox::current() {
  return entered_sandbox();
}

Array Sandbox::relocated(Array array) const {
  const runtime::ByteRange range = byte_range(array);
  const auto after = std::ranges::upper_bound(regions_, array.data, {}, &Region::begin);
  if (after != regions_.begin() && range.begin != range.end) {
    const Region& region = *std::prev(after);
    if (region.begin <= array.data + range.begin && array.data + range.end <= region.end) {
      array.data = region.copy.get() + (array.data - region.begin);
      array.owner = region.copy;
    }
  }
  return array;
}

void Sandbox::before_write(const Array& target) {
  const auto holds_target = [&](const Region& region) { return region.copy == target.owner; };
  const auto saves_target = [&](const Undo& undo) {
    return undo.target.data == target.data && undo.target.type() == target.type();
  };
  if (std::ranges::none_of(regions_, holds_target) && std::ranges::none_of(undos_, saves_target)) {
    const Array saved = runtime::eager::allocate_contiguous(target.dtype, target.sizes);
    runtime::eager::copy_elements(saved, target);
    undos_.push_back({target, saved});
  }
}

}  // namespace frit::frontend
