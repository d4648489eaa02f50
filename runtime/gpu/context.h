#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "runtime/core/frame.h"
#include "runtime/gpu/allocator.h"
#include "runtime/gpu/driver.h"
#include "runtime/gpu/pinned.h"

namespace frit::runtime::gpu {

/// A framework in the process whose streams and GPU memory frit uses in place of its own, so that
/// their work is in one order and they do not compete for memory. Any thread may call it.
class Lender {
 public:
  Lender() = default;
  Lender(const Lender&) = delete;
  Lender& operator=(const Lender&) = delete;
  virtual ~Lender() = default;

  /// The framework's current stream on the calling thread.
  [[nodiscard]] virtual Stream current_stream(Device device) const = 0;
  // These allocate memory for work on that stream, and raise if there is not enough.
  [[nodiscard]] virtual std::shared_ptr<std::byte> allocate_bytes(Device device,
                                                                  std::size_t bytes) const = 0;
  /// Sets `data` and `owner`. No stride is negative.
  virtual void allocate_for(Array& layout) const = 0;
};

/// From now on, every GPU of this kind borrows from `lender`, which must live for ever.
void borrow_from(Device::Kind kind, const Lender& lender);

/// Sets this thread's stream for a device, and gives the setting that it replaces. A null setting
/// leaves the choice to the lender; `default_stream_setting` insists on the default stream.
void* exchange_stream_setting(Device device, void* setting);
/// The handle that both vendors have for the default stream.
void* default_stream_setting();

/// The number of GPUs of this kind, including those that `install_driver` has added.
int device_count(Device::Kind kind);

/// The process's state for one GPU. It is made on first use and never destroyed.
class Context {
 public:
  Context(Device device, std::unique_ptr<Driver> driver);

  /// Raises if the driver or the device is missing.
  static Context& of(Device device);

  [[nodiscard]] Device device() const { return device_; }
  [[nodiscard]] Driver& driver() const { return *driver_; }
  Allocator& allocator() { return allocator_; }
  Faults& faults() { return faults_; }
  Staging& staging() { return staging_; }

  /// Waits for every stream, and raises if a kernel's check has failed.
  void synchronize();
  /// Synchronizes and raises if a check is already known to have failed. Finding that out takes no
  /// call of the driver.
  void raise_known_fault();

  /// Records what `issue` queues on the stream that it is given.
  Graph capture(const std::function<void(Stream)>& issue);

  /// Has `dispose` called once the work that is queued now is done. Destructors come here, since
  /// they may neither wait nor raise.
  void retire(std::function<void()> dispose);
  /// Waits for the device if much has been retired.
  void limit_retired();

 private:
  void wait_for_device();

  Device device_;
  std::unique_ptr<Driver> driver_;
  Allocator allocator_;
  Faults faults_;
  Staging staging_;
  /// Waiting for the device is an error while any of its streams captures.
  std::mutex capture_mutex_;
  Stream capture_stream_ = nullptr;
  std::mutex retired_mutex_;
  std::vector<std::function<void()>> retired_;
};

/// The calling thread's stream on one GPU, with memory for work on it.
class Queue final : public Memory {
 public:
  explicit Queue(Device device);

  [[nodiscard]] Context& context() const { return context_; }
  [[nodiscard]] Driver& driver() const { return context_.driver(); }
  [[nodiscard]] Stream stream() const { return stream_; }
  /// Whether the user is capturing the stream into a graph of their own.
  [[nodiscard]] bool is_captured() const { return is_captured_; }

  [[nodiscard]] Array allocate_array(DType dtype, Extents sizes, Extents strides) const override;
  [[nodiscard]] std::shared_ptr<std::byte> allocate_bytes(std::size_t bytes) const override;
  [[nodiscard]] std::int64_t alignment() const override { return 256; }

  /// Call this after queuing kernels that check their data. A lender reads results without telling
  /// frit, so with a lender this waits for the kernels, and raises if a check has failed.
  void settle_checks() const;
  /// Raises while the stream is captured, since every replay would draw the same numbers.
  void require_fresh_draws() const;

  /// To be called once work that uses the arrays has been queued.
  void note_use(std::span<const Array* const> arrays) const;

  /// The host's bytes have been read when this returns. It waits only if they are many.
  void upload(std::byte* to, std::span<const std::byte> bytes) const;
  /// Waits for the stream, and raises if a kernel's check has failed.
  void download(std::span<std::byte> to, const std::byte* from) const;
  /// Makes another stream's later work wait for what has been queued here.
  void precede(Stream other) const;

 private:
  void wait() const;

  Context& context_;
  const Lender* lender_ = nullptr;
  Stream stream_ = nullptr;
  bool is_captured_ = false;
};

/// Copies between any two devices, the CPU included. On return, host memory is no longer in use.
void copy_bytes(Device to_device, std::byte* to, Device from_device, const std::byte* from,
                std::size_t bytes);

/// A copy on any device, with the same strides. Gaps between the elements are copied too.
Array copy_to(Device device, const Array& array);

}  // namespace frit::runtime::gpu
