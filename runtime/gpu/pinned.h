#pragma once

// The two uses of host memory that a GPU can reach, by which frit avoids waiting for it.

#include <frit/error.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/program/program.h"
#include "runtime/gpu/driver.h"

namespace frit::runtime {
struct Fault;
}  // namespace frit::runtime

namespace frit::runtime::gpu {

/// One record, in which the first check to fail on a device leaves its number and value.
class Faults {
 public:
  explicit Faults(Driver& driver);

  [[nodiscard]] Fault* record() const { return record_; }
  /// The `first_check` for a launch with these failures, whose limits are constants. The numbers
  /// keep their meaning for ever, since a fault may be seen after its function has been dropped.
  std::int64_t number(const std::vector<ir::Failure>& failures);

  [[nodiscard]] bool has_fault() const;
  /// Clears the record, which no kernel may be writing.
  std::optional<Error> take();

 private:
  Fault* record_;
  std::mutex mutex_;
  std::map<std::string, std::int64_t> numbers_;
  std::vector<ir::Failure> failures_;
};

/// Carries a few bytes to a device. A copy from ordinary memory might wait for the stream.
class Staging {
 public:
  static constexpr std::size_t slot_bytes = 4096;

  explicit Staging(Driver& driver);

  /// The most that the user's graph captures can upload with no other upload between them.
  static constexpr std::size_t capture_bytes = std::size_t{1} << 20;

  /// At most `slot_bytes`. If the stream is captured, its graph keeps their copy for ever.
  void upload(std::byte* to, std::span<const std::byte> bytes, Stream stream, bool is_captured);

 private:
  struct Busy {
    std::byte* slot;
    Event copied;
  };

  void add_slots();
  void reserve_for_captures();
  std::byte* take_for_capture(std::size_t bytes);

  Driver& driver_;
  std::mutex mutex_;
  std::vector<std::byte*> free_;
  /// Oldest first.
  std::deque<Busy> busy_;
  /// Memory cannot be pinned while the user captures a stream, so this is set aside beforehand.
  std::span<std::byte> for_captures_;
};

}  // namespace frit::runtime::gpu
