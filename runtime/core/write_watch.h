#pragma once

#include <atomic>
#include <cstddef>
#include <span>
#include <vector>

#include "runtime/core/array.h"

namespace frit::runtime {

/// Tells whether frit has written the memory of some arrays since the watch was made. It goes by
/// address, not by a counter in the array, because arrays that wrap the same memory share nothing.
class WriteWatch {
 public:
  explicit WriteWatch(std::span<const Array* const> arrays);
  ~WriteWatch();
  WriteWatch(const WriteWatch&) = delete;
  WriteWatch& operator=(const WriteWatch&) = delete;

  [[nodiscard]] bool has_seen_write() const { return has_seen_write_; }

 private:
  friend void note_write(const Array& array);

  std::vector<std::span<const std::byte>> memory_;
  std::atomic<bool> has_seen_write_ = false;
};

/// Must precede each write to an array that the program can see.
void note_write(const Array& array);

}  // namespace frit::runtime
