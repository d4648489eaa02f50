#include "runtime/gpu/context.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "ir/base/fail.h"
#include "runtime/core/allocator.h"
#include "runtime/gpu/deferred_checks.h"
#include "runtime/gpu/vendor.h"

namespace frit::runtime::gpu {
namespace {

constexpr std::size_t most_retired = 64;
constexpr std::size_t most_staged_bytes = 16 * Staging::slot_bytes;

/// The GPUs of one kind.
struct Family {
  std::atomic<const Lender*> lender = nullptr;
  /// Held while a context is made.
  std::mutex mutex;
  std::array<std::atomic<Context*>, UINT8_MAX + 1> contexts = {};
};

Family& family_of(Device::Kind kind) {
  ensure(kind != Device::Kind::cpu, "the device is a GPU");
  static std::array<Family, 2> families;
  return families[kind == Device::Kind::hip ? 1 : 0];
}

void*& stream_setting(Device device) {
  thread_local std::array<std::array<void*, UINT8_MAX + 1>, 2> settings = {};
  return settings[device.kind() == Device::Kind::hip ? 1 : 0][device.index()];
}

}  // namespace

void install_driver(Device device, std::unique_ptr<Driver> driver) {
  Family& family = family_of(device.kind());
  const std::lock_guard lock(family.mutex);
  if (family.contexts[device.index()] != nullptr) {
    fail(Error::Kind::device, "{} already has a driver", to_string(device));
  }
  family.contexts[device.index()] = new Context(device, std::move(driver));
}

void borrow_from(Device::Kind kind, const Lender& lender) {
  Family& family = family_of(kind);
  if (family.lender.exchange(&lender) == &lender) {
    return;
  }
  // What was queued so far went to the default stream, which the lender's need not follow.
  for (Context* const context : family.contexts) {
    if (context != nullptr) {
      context->driver().synchronize(nullptr);
    }
  }
}

void* exchange_stream_setting(Device device, void* setting) {
  // The allocator tells streams apart by their handles, but this handle, the per-thread default
  // stream, names a different stream on each thread.
  if (setting == reinterpret_cast<void*>(2)) {
    fail(Error::Kind::unsupported, "the per-thread default stream is not taken; create a stream");
  }
  return std::exchange(stream_setting(device), setting);
}

void* default_stream_setting() {
  return reinterpret_cast<void*>(1);
}

int device_count(Device::Kind kind) {
  const auto& contexts = family_of(kind).contexts;
  auto count = static_cast<std::size_t>(vendor_device_count(kind));
  while (count < contexts.size() && contexts[count] != nullptr) {
    ++count;
  }
  return static_cast<int>(count);
}

Context::Context(Device device, std::unique_ptr<Driver> driver)
    : device_(device),
      driver_(std::move(driver)),
      allocator_(*driver_, [this] { wait_for_device(); }),
      faults_(*driver_),
      staging_(*driver_) {}

Context& Context::of(Device device) {
  Family& family = family_of(device.kind());
  std::atomic<Context*>& context = family.contexts[device.index()];
  if (context == nullptr) {
    const std::lock_guard lock(family.mutex);
    if (context == nullptr) {
      try {
        context = new Context(device, open_vendor_driver(device));
      } catch (const Error& error) {
        fail(error.kind(), "cannot use {}: {}", to_string(device), error.what());
      }
    }
  }
  return *context;
}

void Context::wait_for_device() {
  std::vector<std::function<void()>> retired;
  {
    const std::lock_guard lock(retired_mutex_);
    retired.swap(retired_);
  }
  const std::lock_guard lock(capture_mutex_);
  driver_->synchronize();
  for (const std::function<void()>& dispose : retired) {
    dispose();
  }
}

void Context::synchronize() {
  wait_for_device();
  if (const std::optional<Error> error = faults_.take()) {
    throw Error(*error);
  }
}

void Context::raise_known_fault() {
  if (faults_.has_fault()) {
    synchronize();
  }
}

Graph Context::capture(const std::function<void(Stream)>& issue) {
  const std::lock_guard lock(capture_mutex_);
  if (capture_stream_ == nullptr) {
    capture_stream_ = driver_->create_stream();
  }
  driver_->begin_capture(capture_stream_);
  try {
    issue(capture_stream_);
  } catch (...) {
    driver_->destroy_graph(driver_->end_capture(capture_stream_));
    throw;
  }
  return driver_->end_capture(capture_stream_);
}

void Context::retire(std::function<void()> dispose) {
  const std::lock_guard lock(retired_mutex_);
  retired_.push_back(std::move(dispose));
}

void Context::limit_retired() {
  std::unique_lock lock(retired_mutex_);
  if (retired_.size() > most_retired) {
    lock.unlock();
    wait_for_device();
  }
}

Queue::Queue(Device device) : context_(Context::of(device)) {
  void* setting = stream_setting(device);
  // The lender's memory is safe only on the lender's stream.
  lender_ = setting == nullptr ? family_of(device.kind()).lender.load() : nullptr;
  if (lender_ != nullptr) {
    setting = lender_->current_stream(device);
  }
  stream_ = setting == default_stream_setting() ? nullptr : static_cast<Stream>(setting);
  is_captured_ = stream_ != nullptr && driver().is_capturing(stream_);
}

Array Queue::allocate_array(DType dtype, Extents sizes, Extents strides) const {
  Array array{.dtype = dtype,
              .sizes = std::move(sizes),
              .strides = std::move(strides),
              .device = context_.device()};
  const ByteRange range = byte_range(array);
  const auto is_negative = [](std::int64_t stride) { return stride < 0; };
  if (lender_ != nullptr && std::ranges::none_of(array.strides, is_negative)) {
    lender_->allocate_for(array);
    return array;
  }
  std::shared_ptr<std::byte> memory = allocate_bytes(range.end - range.begin);
  array.data = memory.get() - range.begin;
  array.owner = std::move(memory);
  return array;
}

std::shared_ptr<std::byte> Queue::allocate_bytes(std::size_t bytes) const {
  if (lender_ != nullptr) {
    return lender_->allocate_bytes(context_.device(), bytes);
  }
  if (is_captured_) {
    fail(Error::Kind::unsupported,
         "cannot allocate on a stream that is being captured: its graph would outlive the memory");
  }
  Allocator& allocator = context_.allocator();
  std::shared_ptr<std::byte> memory = allocator.allocate(bytes, stream_);
  if (memory == nullptr) {
    fail(Error::Kind::resource, "{} is out of memory: cannot allocate {} bytes with {} in use",
         to_string(context_.device()), bytes, allocator.live_bytes());
  }
  return memory;
}

void Queue::note_use(std::span<const Array* const> arrays) const {
  // Nothing runs now, and the user keeps a graph's tensors alive.
  if (!is_captured_) {
    context_.allocator().note_use(arrays, stream_);
  }
}

void Queue::upload(std::byte* to, std::span<const std::byte> bytes) const {
  if (bytes.size() > most_staged_bytes) {
    driver().copy(to, bytes.data(), bytes.size(), stream_);
    wait();
    return;
  }
  for (std::size_t start = 0; start < bytes.size(); start += Staging::slot_bytes) {
    const std::size_t count = std::min(bytes.size() - start, Staging::slot_bytes);
    context_.staging().upload(to + start, bytes.subspan(start, count), stream_, is_captured_);
  }
}

void Queue::download(std::span<std::byte> to, const std::byte* from) const {
  if (!to.empty()) {
    driver().copy(to.data(), from, to.size(), stream_);
  }
  wait();
}

void Queue::wait() const {
  driver().synchronize(stream_);
  context_.raise_known_fault();
}

void Queue::settle_checks() const {
  if (lender_ == nullptr || is_captured_) {
    return;
  }
  if (DeferredChecks* const deferred = DeferredChecks::current()) {
    deferred->add(*this);
  } else {
    wait();
  }
}

void Queue::require_fresh_draws() const {
  if (is_captured_) {
    fail(Error::Kind::unsupported,
         "a random op cannot be captured in a CUDA graph, whose replays would all draw the same "
         "numbers; draw them outside, or with PyTorch");
  }
}

void Queue::precede(Stream other) const {
  if (other != stream_) {
    const Event event = driver().record_event(stream_);
    driver().wait(other, event);
    driver().destroy_event(event);
  }
}

void copy_bytes(Device to_device, std::byte* to, Device from_device, const std::byte* from,
                std::size_t bytes) {
  if (!to_device.is_gpu() && !from_device.is_gpu()) {
    std::copy_n(from, bytes, to);
  } else if (!from_device.is_gpu()) {
    Queue(to_device).upload(to, {from, bytes});
  } else if (!to_device.is_gpu()) {
    Queue(from_device).download({to, bytes}, from);
  } else if (to_device != from_device) {
    const std::shared_ptr<std::byte> host = allocate(bytes);
    Queue(from_device).download({host.get(), bytes}, from);
    Queue(to_device).upload(to, {host.get(), bytes});
  } else if (bytes != 0) {
    const Queue queue(to_device);
    queue.driver().copy(to, from, bytes, queue.stream());
  }
}

Array copy_to(Device device, const Array& array) {
  Array copy = device.is_gpu()
                   ? Queue(device).allocate_array(array.dtype, array.sizes, array.strides)
                   : Array::allocate(array.dtype, array.sizes, array.strides);
  copy.is_number = array.is_number;
  copy.names = array.names;
  const ByteRange range = byte_range(array);
  copy_bytes(device, copy.data + range.begin, array.device, array.data + range.begin,
             range.end - range.begin);
  if (device.is_gpu() && device == array.device) {
    Queue(device).note_use(std::array{&array});
  }
  return copy;
}

}  // namespace frit::runtime::gpu
