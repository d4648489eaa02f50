#include "frontend/dispatch/access.h"

#include <utility>

#include "frontend/dispatch/mode.h"
#include "ir/base/fail.h"
#include "ir/sizes/guards.h"

namespace frit::frontend {
namespace {

using detail::Access;
using detail::TensorState;
using runtime::Array;

Tensor tensor_holding(auto content, bool is_new_memory = false, detail::TraceId borrower = 0) {
  Tensor tensor;
  Access::state(tensor) =
      std::make_shared<TensorState>(std::move(content), is_new_memory, borrower);
  return tensor;
}

[[noreturn]] void refuse_escaped(const char* what) {
  fail(Error::Kind::trace,
       "a traced {} was used after its trace, or on another thread; return it from the compiled "
       "function instead of storing it",
       what);
}

}  // namespace

void require_open(detail::TraceId trace, const char* what) {
  if (Mode::current().symbol_owner() != trace) {
    refuse_escaped(what);
  }
}

void refuse_escaped(const TensorState& state) {
  if (std::holds_alternative<detail::TracedTensor>(state.content)) {
    refuse_escaped("tensor");
  }
  fail(Error::Kind::trace,
       "a tensor that was made inside a compiled function has no values: it was used on another "
       "thread before the function returned, or that call failed or was only prepared");
}

void refuse_to_read(const Tensor& tensor) {
  fail(Error::Kind::trace,
       "cannot read the values of {} while a function is traced: they are not known until the "
       "compiled code runs, and may differ on each call. Return the tensor and read it outside, "
       "or choose with frit::cond, frit::while_loop or frit::where",
       to_string(type_of(tensor)));
}

Tensor make_tensor(Array array, bool is_new_memory) {
  return tensor_holding(std::move(array), is_new_memory);
}

Tensor make_tensor(detail::TracedTensor traced, bool is_new_memory) {
  return tensor_holding(traced, is_new_memory);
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
  if (Mode::current().has_pending_writes()) {
    refuse_to_read(tensor);
  }
  if (const auto* array = std::get_if<Array>(&state_of(tensor).content)) {
    return *array;
  }
  fail(Error::Kind::argument, "the meta tensor {} has no values: only `prepare` takes one",
       to_string(layout_of(tensor).type()));
}

ir::TensorType type_of(const Tensor& tensor) {
  return is_deferred(tensor) ? Mode::current().visible_type(tensor) : layout_of(tensor).type();
}

ir::SymInt sym_int_of(const Size& size) {
  const auto& traced = Access::traced(size);
  if (!traced) {
    return static_cast<std::int64_t>(size);
  }
  require_open(traced->trace, "size");
  return traced->value;
}

Size make_size(const ir::SymInt& value) {
  ir::SymInt form = ir::canonical(value);
  if (form.is_constant()) {
    return form.constant();
  }
  const detail::TraceId trace = Mode::current().symbol_owner();
  ensure(trace != 0, "a symbolic size belongs to a trace");
  Size size;
  Access::traced(size) =
      std::make_shared<detail::TracedSize>(detail::TracedSize{trace, std::move(form)});
  return size;
}

runtime::Extents extents_of(const Sizes& sizes) {
  return {sizes.begin(), sizes.end()};
}

}  // namespace frit::frontend
