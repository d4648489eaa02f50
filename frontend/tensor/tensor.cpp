#include <frit/tensor.h>

#include <functional>
#include <numeric>
#include <utility>

#include "frontend/dispatch/access.h"
#include "frontend/dispatch/devices.h"
#include "frontend/dispatch/dispatch.h"
#include "frontend/dispatch/sandbox.h"
#include "frontend/live/recorder.h"
#include "frontend/trace/journal.h"
#include "frontend/trace/trace.h"
#include "ir/base/fail.h"
#include "ir/ops/names.h"
#include "ir/sizes/guards.h"
#include "runtime/eager/elements.h"

namespace frit {
namespace {

using detail::Access;
using detail::TensorState;
using frontend::Trace;
using frontend::live::Recorder;
using runtime::Array;

Tensor tensor_holding(auto content, bool is_new_memory = false, detail::TraceId borrower = 0) {
  Tensor tensor;
  Access::state(tensor) =
      std::make_shared<TensorState>(std::move(content), is_new_memory, borrower);
  return tensor;
}

const detail::PendingTensor* pending_of(const Tensor& tensor) {
  return std::get_if<detail::PendingTensor>(&frontend::state_of(tensor).content);
}

/// Null unless the tensor is traced. The next op that is recorded may move the type.
const ir::TensorType* traced_type(const Tensor& tensor) {
  const auto* traced = std::get_if<detail::TracedTensor>(&frontend::state_of(tensor).content);
  if (traced == nullptr) {
    return nullptr;
  }
  return &Trace::owning(traced->trace, "tensor").graph().type_of(traced->value);
}

/// The same for a pending tensor too, of which only the dtype and the rank may be read from it.
const ir::TensorType* deferred_type(const Tensor& tensor) {
  const detail::PendingTensor* const pending = pending_of(tensor);
  return pending != nullptr ? &Recorder::owning(*pending).form_of(*pending) : traced_type(tensor);
}

/// Whether writing the tensor could change nothing that the program can still see.
bool is_unseen_copy(const Tensor& tensor) {
  const TensorState& state = frontend::state_of(tensor);
  // A recorder holds each of its pending tensors once.
  if (Access::state(tensor).use_count() > (pending_of(tensor) != nullptr ? 2 : 1)) {
    return false;
  }
  if (const auto* traced = std::get_if<detail::TracedTensor>(&state.content)) {
    const ir::Node& node = Trace::owning(traced->trace, "tensor").graph().node_of(traced->value);
    return node.kind == ir::Node::Kind::call && !node.is_view;
  }
  return state.is_new_memory;
}

/// What may have to copy memory that is wrapped now, because its ops run later. In a trace that
/// runs once, a deleter says that the memory lasts for as long as it is held.
detail::TraceId borrower_of(bool has_deleter) {
  if (Recorder* const recorder = Recorder::current()) {
    return recorder->borrower();
  }
  const Trace* const trace = Trace::current();
  const bool borrows = trace != nullptr && (!has_deleter || frontend::live::Journal::is_open());
  return borrows ? trace->id() : 0;
}

Sizes public_sizes(const ir::Shape& shape) {
  Sizes sizes;
  sizes.reserve(shape.size());
  for (const ir::SymInt& size : shape) {
    sizes.push_back(frontend::make_size(size));
  }
  return sizes;
}

Sizes public_sizes(const runtime::Extents& extents) {
  return Sizes(extents.begin(), extents.end());
}

void note_layout_read(const Tensor& tensor) {
  if (traced_type(tensor) != nullptr) {
    frontend::Trace::current()->pin_layouts();
  }
}

/// An array with no memory. Empty strides stand for contiguous ones.
Array checked_layout(DType dtype, const Sizes& sizes, runtime::Extents strides = {}) {
  if (std::ssize(sizes) > ir::max_rank) {
    fail(Error::Kind::resource, "a tensor has at most {} axes, got {}", ir::max_rank, sizes.size());
  }
  if (!strides.empty() && strides.size() != sizes.size()) {
    fail(Error::Kind::shape, "got {} strides for {} sizes", strides.size(), sizes.size());
  }
  Array array{dtype, frontend::extents_of(sizes), std::move(strides)};
  if (array.strides.empty()) {
    array.strides.resize(sizes.size());
    // An overflow here is one in the number of elements too, which byte_range reports.
    std::uint64_t stride = 1;
    for (std::size_t axis = sizes.size(); axis-- > 0;) {
      array.strides[axis] = static_cast<std::int64_t>(stride);
      stride *= std::max<std::int64_t>(array.sizes[axis], 1);
    }
  }
  byte_range(array);
  return array;
}

[[noreturn]] void refuse_to_read(const Tensor& tensor) {
  fail(Error::Kind::trace,
       "cannot read the values of {} while a function is traced: they are not known until the "
       "compiled code runs, and may differ on each call. Return the tensor and read it outside, "
       "or choose between values with frit::where",
       to_string(frontend::type_of(tensor)));
}

const Array& readable(const Tensor& tensor) {
  if (Trace::current() != nullptr) {
    refuse_to_read(tensor);
  }
  return frontend::array_of(tensor);
}

}  // namespace

namespace frontend {

Tensor make_tensor(Array array, bool is_new_memory) {
  return tensor_holding(std::move(array), is_new_memory);
}

Tensor make_tensor(detail::TracedTensor traced) {
  return tensor_holding(traced);
}

Tensor make_borrowed(Array array, detail::TraceId borrower) {
  return tensor_holding(std::move(array), /*is_new_memory=*/false, borrower);
}

Tensor meta_like(Array layout) {
  layout.data = nullptr;
  layout.owner = nullptr;
  return tensor_holding(detail::MetaTensor{std::move(layout)});
}

Tensor another_handle(const Tensor& tensor) {
  const Array& layout = layout_of(tensor);
  return std::holds_alternative<Array>(state_of(tensor).content) ? make_tensor(layout)
                                                                 : meta_like(layout);
}

void refuse_undefined() {
  fail(Error::Kind::argument, "the tensor is undefined: it was never assigned, or was moved from");
}

std::shared_ptr<const TensorState> settled_state(const Tensor& tensor) {
  const std::shared_ptr<const TensorState>& state = Access::state(tensor);
  const bool is_filled = &state_of(tensor) != state.get();
  return is_filled ? std::get<detail::PendingTensor>(state->content).value : state;
}

void settle(Tensor& tensor) {
  if (tensor.defined()) {
    Access::state(tensor) = settled_state(tensor);
  }
}

const Array& layout_of(const Tensor& tensor) {
  const TensorState& state = state_of(tensor);
  if (const auto* array = std::get_if<Array>(&state.content)) {
    return *array;
  }
  if (const auto* meta = std::get_if<detail::MetaTensor>(&state.content)) {
    return meta->layout;
  }
  fail(Error::Kind::trace, "the traced tensor {} has no memory", to_string(type_of(tensor)));
}

const Array& array_of(const Tensor& tensor) {
  if (Recorder::current() != nullptr) {
    refuse_to_read(tensor);
  }
  if (const auto* array = std::get_if<Array>(&state_of(tensor).content)) {
    return *array;
  }
  fail(Error::Kind::argument, "the meta tensor {} has no values: only `prepare` takes one",
       to_string(layout_of(tensor).type()));
}

ir::TensorType type_of(const Tensor& tensor) {
  if (const detail::PendingTensor* pending = pending_of(tensor)) {
    return Recorder::owning(*pending).type_of(*pending);
  }
  const ir::TensorType* traced = traced_type(tensor);
  return traced != nullptr ? *traced : layout_of(tensor).type();
}

}  // namespace frontend

Tensor& Tensor::operator=(const Tensor& other) & {
  return *this = Tensor(other);
}

Tensor& Tensor::operator=(Tensor&& other) & noexcept {
  std::shared_ptr<const TensorState> state = other.take_state();
  if (detail::open_journals.load(std::memory_order_relaxed) != 0) {
    detail::note_change(*this);
  }
  if (state_ != nullptr && state != nullptr) {
    const auto* pending = std::get_if<detail::PendingTensor>(&state->content);
    if (Recorder* const recorder = pending != nullptr ? Recorder::current() : nullptr) {
      recorder->note_assignment(*pending, *this);
    }
  }
  state_ = std::move(state);
  return *this;
}

// NOLINTNEXTLINE(misc-unconventional-assign-operator)
Tensor Tensor::operator=(const Operand& values) && {
  if (is_unseen_copy(*this)) {
    fail(Error::Kind::argument,
         "this assignment would be lost, because the temporary {} on its left is a copy and not a "
         "view; to write through indices or a mask, use index_put_ or masked_fill_",
         to_string(frontend::type_of(*this)));
  }
  frontend::dispatch("copy_", *this, values);
  return *this;
}

Tensor Tensor::wrap(void* data, DType dtype, const Sizes& sizes, WrapOptions options) {
  const detail::TraceId borrower = borrower_of(options.deleter != nullptr);
  std::shared_ptr<void> owner(data, [deleter = std::move(options.deleter)](void*) {
    if (deleter) {
      deleter();
    }
  });
  Array array = checked_layout(dtype, sizes, options.strides);
  if (data == nullptr && array.numel() != 0) {
    fail(Error::Kind::argument, "cannot wrap a null pointer as {}", to_string(array.type()));
  }
  if (options.device.is_gpu() && reinterpret_cast<std::uintptr_t>(data) % size_of(dtype) != 0) {
    fail(Error::Kind::argument, "cannot wrap {} on {}: its elements are not aligned",
         to_string(array.type()), to_string(options.device));
  }
  array.data = static_cast<std::byte*>(data);
  array.owner = std::move(owner);
  array.read_only = options.read_only;
  array.device = options.device;
  return frontend::make_borrowed(std::move(array), borrower);
}

Tensor Tensor::meta(const Sizes& sizes, DType dtype, Device device) {
  Array layout = checked_layout(dtype, sizes);
  layout.device = device;
  return tensor_holding(detail::MetaTensor{std::move(layout)});
}

Tensor detail::copy_values(const void* values, DType given, std::size_t count, const Sizes& sizes,
                           DType dtype) {
  Array source = checked_layout(given, sizes);
  if (std::cmp_not_equal(source.numel(), count)) {
    fail(Error::Kind::shape, "tensor: sizes {} hold {} elements, got {} values",
         to_string(source.type().sizes), source.numel(), count);
  }
  source.data = static_cast<std::byte*>(const_cast<void*>(values));
  Array copy = Array::allocate(dtype, source.sizes, source.strides);
  runtime::eager::copy_elements(copy, source);
  const Device device = frontend::DefaultDevice::current();
  if (Recorder::current() != nullptr) {
    return tensor_holding(frontend::moved_to(device, copy));
  }
  if (Trace::current() == nullptr) {
    return tensor_holding(std::move(copy)).to(device);
  }
  // A trace captures the tensor, so writing or returning it must not reach the next call.
  return frontend::dispatch("clone", tensor_holding(frontend::moved_to(device, copy)));
}

DType Tensor::dtype() const {
  const ir::TensorType* traced = deferred_type(*this);
  return traced != nullptr ? traced->dtype : frontend::layout_of(*this).dtype;
}

std::int64_t Tensor::rank() const {
  const ir::TensorType* traced = deferred_type(*this);
  return traced != nullptr ? traced->rank() : frontend::layout_of(*this).rank();
}

Size Tensor::size(const Dim& dim) const {
  const std::optional<std::string>& name = dim.name();
  const std::int64_t axis =
      name ? ir::axis_named(frontend::type_of(*this), *name, "size") : dim.position();
  const std::int64_t count = rank();
  if (axis < -count || axis >= count) {
    fail(Error::Kind::index, "size: axis {} is out of range for {}", axis,
         to_string(frontend::type_of(*this)));
  }
  const std::int64_t wrapped = axis < 0 ? axis + count : axis;
  if (const ir::TensorType* traced = traced_type(*this)) {
    return frontend::make_size(traced->sizes[wrapped]);
  }
  if (Recorder* const recorder = Recorder::current()) {
    return recorder->size_of(*this, wrapped);
  }
  return frontend::layout_of(*this).sizes[wrapped];
}

Sizes Tensor::sizes() const {
  if (Recorder* const recorder = Recorder::current()) {
    Sizes sizes(rank());
    for (std::int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
      sizes[axis] = recorder->size_of(*this, axis);
    }
    return sizes;
  }
  const ir::TensorType* traced = traced_type(*this);
  return traced != nullptr ? public_sizes(traced->sizes)
                           : public_sizes(frontend::layout_of(*this).sizes);
}

Sizes Tensor::strides() const {
  note_layout_read(*this);
  return deferred_type(*this) != nullptr ? public_sizes(frontend::type_of(*this).strides)
                                         : public_sizes(frontend::layout_of(*this).strides);
}

Size Tensor::numel() const {
  if (Recorder::current() != nullptr) {
    const Sizes all = sizes();
    return std::accumulate(all.begin(), all.end(), Size(1), std::multiplies());
  }
  const ir::TensorType* traced = traced_type(*this);
  return traced != nullptr ? frontend::make_size(traced->numel())
                           : Size(frontend::layout_of(*this).numel());
}

bool Tensor::is_contiguous() const {
  note_layout_read(*this);
  const ir::TensorType type = frontend::type_of(*this);
  ir::SymInt expected = 1;
  // Each question is asked only if the forms leave it open, to record as few guards as possible.
  for (std::int64_t axis = type.rank() - 1; axis >= 0; --axis) {
    const ir::SymInt& stride = type.strides[axis];
    const ir::SymInt& size = type.sizes[axis];
    if (!ir::known_equal(stride, expected) && !ir::guard_equal(size, 1) &&
        !ir::guard_equal(stride, expected)) {
      return ir::guard_equal(type.numel(), 0);
    }
    expected = expected * size;
  }
  return true;
}

Device Tensor::device() const {
  if (const auto* traced = std::get_if<detail::TracedTensor>(&frontend::state_of(*this).content)) {
    return traced->device;
  }
  if (const detail::PendingTensor* pending = pending_of(*this)) {
    return pending->device;
  }
  const Array& array = frontend::layout_of(*this);
  const frontend::Sandbox* const sandbox = frontend::Sandbox::current();
  return sandbox != nullptr ? sandbox->pretended_device(array) : array.device;
}

std::vector<std::string> Tensor::names() const {
  return ir::names_of(frontend::type_of(*this));
}

Tensor Tensor::with_names(const std::vector<std::string>& names) const {
  const ir::TensorType type = frontend::type_of(*this);
  ir::Names checked;
  try {
    checked = ir::checked_names(names, type.rank());
  } catch (const Error& error) {
    fail(error.kind(), "with_names: {} (input {})", error.what(), to_string(type));
  }
  const auto* meta = std::get_if<detail::MetaTensor>(&frontend::state_of(*this).content);
  if (meta != nullptr && Recorder::current() == nullptr) {
    detail::MetaTensor named = *meta;
    named.layout.names = std::move(checked);
    return tensor_holding(std::move(named));
  }
  return frontend::dispatch("with_names", *this, ir::join_names(checked));
}

void* Tensor::data() const {
  return readable(*this).data;
}

void* Tensor::checked_data(DType dtype, bool writable) const {
  const Array& array = readable(*this);
  if (array.dtype != dtype) {
    fail(Error::Kind::dtype, "data: asked for {} elements of {}", name_of(dtype),
         to_string(array.type()));
  }
  if (writable && array.read_only) {
    fail(Error::Kind::argument, "data: {} is read-only; ask for const elements",
         to_string(array.type()));
  }
  return array.data;
}

std::size_t Tensor::readable_count() const {
  return readable(*this).numel();
}

void Tensor::read(void* values, DType dtype, std::size_t count) const {
  const Array& array = readable(*this);
  if (std::cmp_not_equal(array.numel(), count)) {
    fail(Error::Kind::shape, "item: needs exactly one element, got {}", to_string(array.type()));
  }
  Array target = checked_layout(dtype, public_sizes(array.sizes));
  target.data = static_cast<std::byte*>(values);
  runtime::eager::copy_elements(target, frontend::moved_to({}, array));
}

}  // namespace frit
