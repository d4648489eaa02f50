#include "frontend/dispatch/mode.h"

#include <atomic>
#include <utility>

#include "frontend/dispatch/devices.h"
#include "frontend/dispatch/eager.h"
#include "frontend/dispatch/generator.h"
#include "ir/base/fail.h"

namespace frit::frontend {
namespace {

/// Null while the thread has entered no mode.
Mode*& innermost_mode() {
  thread_local Mode* mode = nullptr;
  return mode;
}

}  // namespace

Mode::Entered::Entered(Mode& mode) : previous_(std::exchange(innermost_mode(), &mode)) {}

Mode::Entered::~Entered() {
  innermost_mode() = previous_;
}

Mode& Mode::current() {
  Mode* const mode = innermost_mode();
  return mode != nullptr ? *mode : default_mode();
}

Tensor Mode::flow_key(bool is_used) {
  const std::int64_t key = next_key(KeyStream::flows);
  return is_used ? number(key) : Tensor();
}

Tensor Mode::constant(runtime::Array values, Device device) {
  return make_tensor(device.is_gpu() ? moved_to(device, values) : std::move(values));
}

Tensor Mode::transfer(const Tensor& tensor, Device device) {
  return call(ir::make_call<Tensor>("clone", tensor), device, {}).front();
}

Size Mode::size_from(const Tensor& count, const Size& /*likely*/) {
  // A sandbox has its own copies of tensors, which only ops see.
  const Tensor copy = call(ir::make_call<Tensor>("clone", count), count.device(), {}).front();
  const auto value = copy.item<std::int64_t>();
  if (value < 0) {
    fail(Error::Kind::shape, "a size cannot be negative, got {}", value);
  }
  return value;
}

detail::TraceId Mode::borrower(bool /*has_deleter*/) {
  return 0;
}

const ir::TensorType& Mode::symbolic_type(const Tensor& tensor) const {
  if (outer_ == nullptr) {
    refuse_escaped(state_of(tensor));
  }
  return outer_->symbolic_type(tensor);
}

ir::TensorType Mode::visible_type(const Tensor& tensor) {
  return outer_ != nullptr ? outer_->visible_type(tensor) : symbolic_type(tensor);
}

Size Mode::size_of(const Tensor& tensor, std::int64_t axis) {
  return outer_ != nullptr ? outer_->size_of(tensor, axis) : Size(layout_of(tensor).sizes[axis]);
}

bool Mode::known_same_sizes(const Tensor& /*left*/, const Tensor& /*right*/) const {
  return false;
}

Device Mode::apparent_device(const runtime::Array& array) const {
  return outer_ != nullptr ? outer_->apparent_device(array) : array.device;
}

bool Mode::has_pending_writes() const {
  return outer_ != nullptr && outer_->has_pending_writes();
}

detail::TraceId Mode::symbol_owner() const {
  return 0;
}

PrivateGenerator* Mode::generator() {
  return outer_ != nullptr ? outer_->generator() : nullptr;
}

detail::Origin Mode::derive(DerivationKind kind, const Scalar& left, const Scalar& right,
                            std::int64_t function) {
  return outer_ != nullptr ? outer_->derive(kind, left, right, function) : detail::Origin();
}

void Mode::note_assignment(const detail::PendingTensor& pending, const Tensor& old) {
  if (outer_ != nullptr) {
    outer_->note_assignment(pending, old);
  }
}

bool is_tracing() {
  const Mode::Kind kind = Mode::current().kind();
  return kind == Mode::Kind::trace || kind == Mode::Kind::recorder;
}

void refuse_in_trace(const char* what) {
  if (is_tracing()) {
    fail(Error::Kind::trace, "cannot {} a compiled function while a function is traced", what);
  }
}

bool inlines_calls() {
  return Mode::current().kind() != Mode::Kind::eager;
}

detail::TraceId new_trace_id() {
  // Each live call takes an id, so threads take them in blocks and seldom touch the shared count.
  constexpr detail::TraceId block = 1024;
  static std::atomic<detail::TraceId> taken = 0;
  thread_local detail::TraceId last = 0;
  if (last % block == 0) {
    last = taken.fetch_add(block);
  }
  return ++last;
}

}  // namespace frit::frontend
