#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace frit::testing {

/// Zeroed address space, which takes memory only where it is touched.
class Mapping {
 public:
  explicit Mapping(std::size_t bytes);
  ~Mapping();
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  /// Null if there was no room.
  [[nodiscard]] std::byte* data() const { return data_; }

 private:
  std::byte* data_;
  std::size_t bytes_;
};

/// An emulated GPU's memory, which knows who last read and wrote each byte.
class EmulatedMemory {
 public:
  enum class Access : std::uint8_t { read, write, atomic };

  /// Filled with rubbish. Threads may race in pinned memory.
  std::byte* allocate(std::size_t bytes, bool is_pinned);
  void release(std::byte* memory);
  /// Whether the range lies within one allocation. Null if it starts in none.
  [[nodiscard]] std::optional<bool> contains(const std::byte* first, std::size_t bytes) const;

  /// A kernel may touch its shared arrays, and the allocations that its arguments point into.
  void start_launch(std::span<const std::uintptr_t> arguments,
                    std::span<const std::span<std::byte>> shared);
  void start_block();
  void pass_barrier() { ++now_; }

  /// To be called just before the access. Says what is wrong with it, or null.
  const char* check(std::byte* address, std::size_t bytes, Access access, int thread);
  /// Says whether the last write changed what another thread wrote. Writing the same is harmless.
  const char* check_last_write();

 private:
  /// Times count the barriers and the starts of blocks, from the start of the process.
  struct History {
    std::uint32_t written;
    std::uint32_t read;
    std::uint16_t writer;
    std::uint16_t reader;
  };
  struct Region {
    std::span<std::byte> bytes;
    History* history = nullptr;
    bool is_shared = false;
    bool is_pinned = false;
  };
  struct Allocation {
    Allocation(std::size_t bytes, bool is_pinned);
    Mapping data;
    Mapping history;
    Region region;
  };

  [[nodiscard]] const Region* allocation_at(std::uintptr_t address) const;
  [[nodiscard]] bool is_unordered(const Region& region, std::uint32_t time, int other,
                                  int thread) const;
  const char* check_order(const Region& region, std::byte* address, Access access, int thread);

  std::map<std::uintptr_t, Allocation> allocations_;
  std::vector<Region> reachable_;
  std::vector<std::vector<History>> shared_histories_;
  std::uint32_t now_ = 1;
  std::uint32_t block_start_ = 1;
  std::uint32_t launch_start_ = 1;
  /// The bytes that the last write shares with another thread's, and what they held before it.
  std::vector<std::pair<const std::byte*, std::byte>> contested_;
};

}  // namespace frit::testing
