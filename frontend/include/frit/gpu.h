#pragma once

#include <frit/device.h>

// Work for a GPU is queued, and runs while the caller goes on. Reading values waits for it.
namespace frit {

/// 0 if the driver is missing.
int device_count(Device::Kind kind);

/// Waits for all the device's work, and raises if a kernel met a bad index or a zero divisor.
void synchronize(Device device);

/// Gives the device's cached memory that no tensor uses back to the driver.
void empty_cache(Device device);

/// Makes every later call on a GPU give the same bits in each run, in all threads. Scatters then
/// combine floats in the CPU's order instead of atomically, which is slower.
void use_deterministic_algorithms(bool mode);
bool are_deterministic_algorithms_enabled();

/// While it lives, this thread's work for one GPU goes to the caller's cudaStream_t or hipStream_t,
/// and not to the default stream. As in PyTorch, the caller orders work between streams.
class StreamScope {
 public:
  StreamScope(Device device, void* stream);
  ~StreamScope();
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;

 private:
  Device device_;
  void* outer_;
};

}  // namespace frit
