#include "runtime/gpu/pinned.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "ir/base/fail.h"
#include "runtime/core/frame.h"
#include "runtime/core/machine_code.h"

namespace frit::runtime::gpu {
namespace {

constexpr std::size_t slots_at_a_time = 64;

std::byte* allocate_pinned(Driver& driver, std::size_t bytes) {
  std::byte* const memory = driver.allocate_pinned(bytes);
  if (memory == nullptr) {
    fail(Error::Kind::resource, "out of pinned host memory: cannot allocate {} bytes", bytes);
  }
  return memory;
}

}  // namespace

Faults::Faults(Driver& driver) : record_(new (allocate_pinned(driver, sizeof(Fault))) Fault) {}

std::int64_t Faults::number(const std::vector<ir::Failure>& failures) {
  std::string key;
  for (const ir::Failure& failure : failures) {
    const std::string limit = failure.limit ? std::to_string(failure.limit->constant()) : "";
    key.append(failure.message).append(1, '\0').append(limit).append(1, '\0');
  }
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] = numbers_.emplace(std::move(key), std::ssize(failures_));
  if (is_new) {
    failures_.insert(failures_.end(), failures.begin(), failures.end());
  }
  return entry->second;
}

bool Faults::has_fault() const {
  return std::atomic_ref(record_->check).load(std::memory_order_acquire) != 0;
}

std::optional<Error> Faults::take() {
  const std::lock_guard lock(mutex_);
  if (!has_fault()) {
    return std::nullopt;
  }
  const Fault fault = *record_;
  std::atomic_ref(record_->check).store(0, std::memory_order_release);
  ensure(fault.check > 0 && fault.check <= std::ssize(failures_), "a failed check has a number");
  return error_of(failures_[fault.check - 1], fault.value);
}

Staging::Staging(Driver& driver) : driver_(driver) {
  add_slots();
  reserve_for_captures();
}

void Staging::reserve_for_captures() {
  // Twice as much, so that small captures do not each cause an allocation.
  if (for_captures_.size() < capture_bytes) {
    for_captures_ = {allocate_pinned(driver_, 2 * capture_bytes), 2 * capture_bytes};
  }
}

std::byte* Staging::take_for_capture(std::size_t bytes) {
  if (bytes > for_captures_.size()) {
    fail(Error::Kind::resource,
         "a CUDA graph can capture only {} KB of float arguments and CPU tensors; move the tensors "
         "to the GPU before the capture",
         capture_bytes >> 10);
  }
  return std::exchange(for_captures_, for_captures_.subspan(bytes)).data();
}

void Staging::add_slots() {
  std::byte* const first = allocate_pinned(driver_, slots_at_a_time * slot_bytes);
  for (std::size_t index = 0; index < slots_at_a_time; ++index) {
    free_.push_back(first + (index * slot_bytes));
  }
}

void Staging::upload(std::byte* to, std::span<const std::byte> bytes, Stream stream,
                     bool is_captured) {
  ensure(bytes.size() <= slot_bytes, "a staged copy fits its slot");
  const std::lock_guard lock(mutex_);
  if (is_captured) {
    std::byte* const kept = take_for_capture(bytes.size());
    std::ranges::copy(bytes, kept);
    driver_.copy(to, kept, bytes.size(), stream);
    return;
  }
  reserve_for_captures();
  while (!busy_.empty() && driver_.is_done(busy_.front().copied)) {
    const Busy done = busy_.front();
    busy_.pop_front();
    free_.push_back(done.slot);
    driver_.destroy_event(done.copied);
  }
  if (free_.empty()) {
    add_slots();
  }
  std::byte* const slot = free_.back();
  free_.pop_back();
  std::ranges::copy(bytes, slot);
  driver_.copy(to, slot, bytes.size(), stream);
  busy_.push_back({slot, driver_.record_event(stream)});
}

}  // namespace frit::runtime::gpu
