#include <frit/tensor.h>

#include <functional>
#include <numeric>
#include <utility>

#include "frontend/dispatch/access.h"
#include "frontend/dispatch/devices.h"
#include "frontend/dispatch/dispatch.h"
#include "frontend/dispatch/exposure.h"
#include "frontend/dispatch/mode.h"
#include "frontend/trace/trace.h"
#include "ir/base/fail.h"
#include "ir/ops/names.h"
#include "ir/sizes/guards.h"
#include "runtime/eager/elements.h"

namespace frit {
namespace {

using detail::Access;
using detail::TensorState;
using frontend::Exposure;
using frontend::Mode;
using frontend::readable_array;
using runtime::Array;

template <class Content>
const Content* content_of(const Tensor& tensor) {
  return std::get_if<Content>(&frontend::state_of(tensor).content);
}

/// Whether writing the tensor could change nothing that the program can still see.
bool is_unseen_copy(const Tensor& tensor) {
  // A recorder holds each of its pending tensors once.
  const int holders = content_of<detail::PendingTensor>(tensor) != nullptr ? 2 : 1;
  return Access::state(tensor).use_count() <= holders && frontend::state_of(tensor).is_new_memory;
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

/// The type of a tensor whose strides the program is about to see.
ir::TensorType type_with_strides(const Tensor& tensor) {
  ir::TensorType type = frontend::type_of(tensor);
  if (content_of<detail::TracedTensor>(tensor) != nullptr) {
    frontend::Trace::current()->pin_layouts();
  }
  return type;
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

}  // namespace

Tensor& Tensor::operator=(const Tensor& other) & {
  return *this = Tensor(other);
}

Tensor& Tensor::operator=(Tensor&& other) & noexcept {
  std::shared_ptr<const TensorState> state = other.take_state();
  if (detail::open_journals.load(std::memory_order_relaxed) != 0) {
    detail::note_change(*this);
  }
  if (state_ != nullptr && state != nullptr) {
    if (const auto* pending = std::get_if<detail::PendingTensor>(&state->content)) {
      Mode::current().note_assignment(*pending, *this);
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
  const detail::TraceId borrower = Mode::current().borrower(options.deleter != nullptr);
  std::shared_ptr<void> owner = frontend::lent_memory(data, std::move(options.deleter));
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
  return frontend::meta_like(std::move(layout));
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
  return Mode::current().constant(std::move(copy), frontend::DefaultDevice::current());
}

DType Tensor::dtype() const {
  return frontend::is_deferred(*this) ? Mode::current().symbolic_type(*this).dtype
                                      : frontend::layout_of(*this).dtype;
}

std::int64_t Tensor::rank() const {
  return frontend::is_deferred(*this) ? Mode::current().symbolic_type(*this).rank()
                                      : frontend::layout_of(*this).rank();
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
  return Mode::current().size_of(*this, axis < 0 ? axis + count : axis);
}

Sizes Tensor::sizes() const {
  Mode& mode = Mode::current();
  Sizes sizes(rank());
  for (std::int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
    sizes[axis] = mode.size_of(*this, axis);
  }
  return sizes;
}

Sizes Tensor::strides() const {
  return frontend::is_deferred(*this) ? public_sizes(type_with_strides(*this).strides)
                                      : public_sizes(frontend::layout_of(*this).strides);
}

Size Tensor::numel() const {
  if (content_of<detail::TracedTensor>(*this) != nullptr) {
    return frontend::make_size(frontend::type_of(*this).numel());
  }
  if (!frontend::is_tracing()) {
    return frontend::layout_of(*this).numel();
  }
  // Multiplying the sizes lets a recorder see where the number comes from.
  const Sizes all = sizes();
  return std::accumulate(all.begin(), all.end(), Size(1), std::multiplies());
}

bool Tensor::is_contiguous() const {
  const ir::TensorType type = type_with_strides(*this);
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
  if (const auto* traced = content_of<detail::TracedTensor>(*this)) {
    return traced->device;
  }
  if (const auto* pending = content_of<detail::PendingTensor>(*this)) {
    return pending->device;
  }
  return Mode::current().apparent_device(frontend::layout_of(*this));
}

Tensor Tensor::to(Device device) const {
  return this->device() == device ? *this : Mode::current().transfer(*this, device);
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
  // In a live call a meta tensor is an argument, so its op must be recorded like any other.
  const auto* meta = content_of<detail::MetaTensor>(*this);
  if (meta != nullptr && !Mode::current().has_pending_writes()) {
    Array named = meta->layout;
    named.names = std::move(checked);
    return frontend::meta_like(std::move(named));
  }
  return frontend::dispatch("with_names", *this, ir::join_names(checked));
}

void* Tensor::data() const {
  const Array& array = readable_array(*this);
  frontend::expose(array, array.read_only ? Exposure::readable : Exposure::writable);
  return array.data;
}

void* Tensor::checked_data(DType dtype, bool writable) const {
  const Array& array = readable_array(*this);
  if (array.dtype != dtype) {
    fail(Error::Kind::dtype, "data: asked for {} elements of {}", name_of(dtype),
         to_string(array.type()));
  }
  if (writable && array.read_only) {
    fail(Error::Kind::argument, "data: {} is read-only; ask for const elements",
         to_string(array.type()));
  }
  frontend::expose(array, writable ? Exposure::writable : Exposure::readable);
  return array.data;
}

std::size_t Tensor::readable_count() const {
  return readable_array(*this).numel();
}

void Tensor::read(void* values, DType dtype, std::size_t count) const {
  const Array& array = readable_array(*this);
  if (std::cmp_not_equal(array.numel(), count)) {
    fail(Error::Kind::shape, "item: needs exactly one element, got {}", to_string(array.type()));
  }
  Array target = checked_layout(dtype, public_sizes(array.sizes));
  target.data = static_cast<std::byte*>(values);
  runtime::eager::copy_elements(target, frontend::moved_to({}, array));
}

}  // namespace frit
