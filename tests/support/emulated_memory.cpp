#include "support/emulated_memory.h"

#include <sys/mman.h>

#include <algorithm>

namespace frit::testing {
namespace {

/// Keeps a short overrun out of the next allocation.
constexpr std::size_t gap_bytes = 65536;
constexpr std::size_t most_rubbish = std::size_t{1} << 26U;
/// As floats, NaN; as indices, far out of range or -1.
constexpr std::byte rubbish{0xff};
constexpr std::uint16_t several_threads = UINT16_MAX;

}  // namespace

Mapping::Mapping(std::size_t bytes) : bytes_(bytes) {
  void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  data_ = address == MAP_FAILED ? nullptr : static_cast<std::byte*>(address);
}

Mapping::~Mapping() {
  if (data_ != nullptr) {
    munmap(data_, bytes_);
  }
}

EmulatedMemory::Allocation::Allocation(std::size_t bytes, bool is_pinned)
    : data(bytes + gap_bytes),
      history((bytes + 1) * sizeof(History)),
      region{.bytes = {data.data(), data.data() == nullptr ? 0 : bytes},
             .history = reinterpret_cast<History*>(history.data()),
             .is_pinned = is_pinned} {}

std::byte* EmulatedMemory::allocate(std::size_t bytes, bool is_pinned) {
  constexpr std::size_t capacity = std::size_t{1} << 36U;
  if (bytes > capacity) {
    return nullptr;
  }
  // An allocation cannot move, and its key is known only once it is made.
  decltype(allocations_) made;
  auto node = made.extract(made.try_emplace(0, bytes, is_pinned).first);
  const Region region = node.mapped().region;
  if (region.bytes.data() == nullptr || region.history == nullptr) {
    return nullptr;
  }
  std::fill_n(region.bytes.begin(), std::min(bytes, most_rubbish), rubbish);
  node.key() = reinterpret_cast<std::uintptr_t>(region.bytes.data());
  allocations_.insert(std::move(node));
  return region.bytes.data();
}

void EmulatedMemory::release(std::byte* memory) {
  allocations_.erase(reinterpret_cast<std::uintptr_t>(memory));
}

const EmulatedMemory::Region* EmulatedMemory::allocation_at(std::uintptr_t address) const {
  const auto next = allocations_.upper_bound(address);
  if (next == allocations_.begin()) {
    return nullptr;
  }
  const auto& [start, allocation] = *std::prev(next);
  return address - start <= allocation.region.bytes.size() ? &allocation.region : nullptr;
}

std::optional<bool> EmulatedMemory::contains(const std::byte* first, std::size_t bytes) const {
  const Region* region = allocation_at(reinterpret_cast<std::uintptr_t>(first));
  if (region == nullptr) {
    return std::nullopt;
  }
  return static_cast<std::size_t>(first - region->bytes.data()) + bytes <= region->bytes.size();
}

void EmulatedMemory::start_launch(std::span<const std::uintptr_t> arguments,
                                  std::span<const std::span<std::byte>> shared) {
  reachable_.clear();
  shared_histories_.clear();
  contested_.clear();
  for (const std::span<std::byte> array : shared) {
    History* history = shared_histories_.emplace_back(array.size()).data();
    reachable_.push_back({.bytes = array, .history = history, .is_shared = true});
  }
  for (const std::uintptr_t argument : arguments) {
    if (const Region* region = allocation_at(argument)) {
      reachable_.push_back(*region);
    }
  }
  launch_start_ = ++now_;
}

void EmulatedMemory::start_block() {
  block_start_ = ++now_;
}

/// Whether nothing orders what `other` did at `time` before what `thread` does now.
bool EmulatedMemory::is_unordered(const Region& region, std::uint32_t time, int other,
                                  int thread) const {
  if (time < block_start_) {
    return time >= launch_start_ && !region.is_shared;
  }
  return time == now_ && other != thread;
}

const char* EmulatedMemory::check(std::byte* address, std::size_t bytes, Access access,
                                  int thread) {
  if (const char* problem = check_last_write()) {
    return problem;
  }
  const auto offset_in = [address](const Region& region) {
    return reinterpret_cast<std::uintptr_t>(address) -
           reinterpret_cast<std::uintptr_t>(region.bytes.data());
  };
  const auto region = std::ranges::find_if(
      reachable_, [&](const Region& each) { return offset_in(each) < each.bytes.size(); });
  // An atomic on a narrow element takes the aligned word that holds it.
  const std::size_t needed = access == Access::atomic ? 1 : bytes;
  if (region == reachable_.end() || offset_in(*region) + needed > region->bytes.size()) {
    return "out of bounds";
  }
  for (std::size_t byte = 0; byte < needed && !region->is_pinned; ++byte) {
    if (const char* problem = check_order(*region, address + byte, access, thread)) {
      return problem;
    }
  }
  return nullptr;
}

const char* EmulatedMemory::check_order(const Region& region, std::byte* address, Access access,
                                        int thread) {
  History& history = region.history[address - region.bytes.data()];
  const bool races_write = is_unordered(region, history.written, history.writer, thread);
  const bool races_read = is_unordered(region, history.read, history.reader, thread);
  if (access == Access::write ? races_read : races_write) {
    return "in a race with another thread";
  }
  if (access == Access::write) {
    if (races_write) {
      contested_.emplace_back(address, *address);
    }
    history.written = now_;
    history.writer = static_cast<std::uint16_t>(thread);
  } else if (region.is_shared && history.written < block_start_) {
    return "of shared memory that the block has not written";
  } else if (access == Access::read && races_read) {
    history.reader = several_threads;
  } else if (access == Access::read) {
    history.read = now_;
    history.reader = static_cast<std::uint16_t>(thread);
  }
  return nullptr;
}

const char* EmulatedMemory::check_last_write() {
  const bool changed =
      std::ranges::any_of(contested_, [](const auto& each) { return *each.first != each.second; });
  contested_.clear();
  return changed ? "just after a write in a race with another thread" : nullptr;
}

}  // namespace frit::testing
