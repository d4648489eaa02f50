#include <frit/gpu.h>

#include "ir/base/fail.h"
#include "runtime/core/allocator.h"
#include "runtime/gpu/context.h"

namespace frit {

int device_count(Device::Kind kind) {
  return kind == Device::Kind::cpu ? 1 : runtime::gpu::device_count(kind);
}

void synchronize(Device device) {
  if (device.is_gpu()) {
    runtime::gpu::Context::of(device).synchronize();
  }
}

void empty_cache(Device device) {
  if (device.is_gpu()) {
    runtime::gpu::Context::of(device).allocator().release_cached();
  } else {
    runtime::release_cached_memory();
  }
}

StreamScope::StreamScope(Device device, void* stream) : device_(device) {
  if (!device.is_gpu()) {
    fail(Error::Kind::argument, "StreamScope: the CPU has no streams");
  }
  outer_ = runtime::gpu::exchange_stream_setting(
      device, stream != nullptr ? stream : runtime::gpu::default_stream_setting());
}

StreamScope::~StreamScope() {
  runtime::gpu::exchange_stream_setting(device_, outer_);
}

}  // namespace frit
