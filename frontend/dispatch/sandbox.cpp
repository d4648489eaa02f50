#include "frontend/dispatch/sandbox.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <ranges>
#include <utility>

#include "frontend/dispatch/devices.h"
#include "runtime/core/allocator.h"
#include "runtime/eager/elements.h"
#include "runtime/gpu/context.h"

namespace frit::frontend {
namespace {

using runtime::Array;

/// Arrays whose byte ranges overlap, directly or through others.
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

/// Memory as large as the cluster's, and aligned alike, because a kernel's bug may depend on that.
Array memory_like(const Cluster& cluster, Device device) {
  const auto skew = static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(cluster.begin) %
                                              runtime::allocation_alignment);
  const runtime::Extents sizes = {skew + (cluster.end - cluster.begin)};
  Array memory = device.is_gpu() ? runtime::gpu::Queue(device).allocate_array(DType::u8, sizes, {1})
                                 : Array::allocate(DType::u8, sizes, {1});
  memory.data += skew;
  memory.sizes[0] -= skew;
  return memory;
}

}  // namespace

Sandbox::Sandbox(std::span<const Array> originals, std::span<const Array> neighbours,
                 PrivateGenerator generator, Place place)
    : Eager(Kind::sandbox), generator_(generator), place_(place) {
  // No address is both the CPU's and a GPU's, so each cluster is on one device.
  for (const Cluster& cluster : clusters_of(originals, neighbours)) {
    const Device from = cluster.arrays.front()->device;
    const Device to = is_on_cpu() ? Device() : from;
    if (!cluster.must_copy && from == to) {
      continue;
    }
    const Array copy = memory_like(cluster, to);
    regions_.push_back({cluster.begin, cluster.end, copy});
    if (from.is_gpu()) {
      runtime::gpu::copy_bytes(to, copy.data, from, cluster.begin, copy.numel());
      continue;
    }
    std::memset(copy.data, 0, copy.numel());
    for (const Array* array : cluster.arrays) {
      runtime::eager::copy_elements(relocated(*array), *array);
    }
  }
}

Sandbox::~Sandbox() {
  for (const Undo& undo : std::views::reverse(undos_)) {
    runtime::eager::copy_elements(undo.target, undo.saved);
  }
}

std::vector<Tensor> Sandbox::call(const ir::Call<Tensor>& call, Device device,
                                  std::span<const detail::Origin> /*origins*/) {
  ir::Call<Array> arrays =
      call.map([this](const Tensor& operand) { return relocated(array_of(operand)); });
  if (call.op->traits.writes && !arrays.operands.front().read_only) {
    before_write(arrays.operands.front());
  }
  const Device worker = is_on_cpu() ? Device() : device;
  std::vector<Tensor> results = run(worker, std::move(arrays));
  if (worker != device) {
    for (const Tensor& result : results) {
      pretend(array_of(result), device);
    }
  }
  return results;
}

Tensor Sandbox::transfer(const Tensor& tensor, Device device) {
  const Array array = relocated(array_of(tensor));
  if (!is_on_cpu()) {
    return make_tensor(moved_to(device, array));
  }
  const Array copy = run_one(ir::make_call<Array>("clone", array));
  pretend(copy, device);
  return make_tensor(copy);
}

Array Sandbox::relocated(Array array) const {
  const runtime::ByteRange range = byte_range(array);
  const auto after = std::ranges::upper_bound(regions_, array.data, {}, &Region::begin);
  if (after != regions_.begin() && range.begin != range.end) {
    const Region& region = *std::prev(after);
    if (region.begin <= array.data + range.begin && array.data + range.end <= region.end) {
      array.data = region.copy.data + (array.data - region.begin);
      array.owner = region.copy.owner;
      array.device = region.copy.device;
    }
  }
  return is_on_cpu() && array.device.is_gpu() ? runtime::gpu::copy_to({}, array) : array;
}

void Sandbox::pretend(const Array& array, Device device) {
  if (device != array.device) {
    pretended_.emplace(array.owner, device);
  }
}

Device Sandbox::apparent_device(const Array& array) const {
  const auto found = pretended_.find(array.owner);
  return found != pretended_.end() ? found->second : array.device;
}

void Sandbox::before_write(const Array& target) {
  // Only a traced graph runs on a GPU here, and all that it writes has been copied or is its own.
  if (target.device.is_gpu()) {
    return;
  }
  const auto holds_target = [&](const Region& region) { return region.copy.owner == target.owner; };
  const auto saves_target = [&](const Undo& undo) {
    return undo.target.data == target.data && undo.target.type() == target.type();
  };
  if (std::ranges::none_of(regions_, holds_target) && std::ranges::none_of(undos_, saves_target)) {
    const Array saved = runtime::eager::allocate_contiguous(target.dtype, target.sizes);
    runtime::eager::copy_elements(saved, target);
    undos_.push_back({target, saved});
  }
}

void bring_to_cpu(std::span<Array* const> arrays) {
  std::vector<Array> on_gpu;
  for (const Array* array : arrays) {
    if (array->device.is_gpu()) {
      on_gpu.push_back(*array);
    }
  }
  const Sandbox copies(on_gpu, {}, {});
  for (Array* array : arrays) {
    *array = copies.relocated(*array);
  }
}

}  // namespace frit::frontend
