#pragma once

// The state behind the public Tensor, Size and Scalar.

#include <frit/tensor.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <variant>
#include <vector>

#include "ir/graph/graph.h"
#include "runtime/core/array.h"

namespace frit::detail {

/// Names a trace. No id is used twice, so that a value of a finished trace is always recognised.
using TraceId = std::uint64_t;

struct TracedSize {
  TraceId trace;
  ir::SymInt value;
};

struct TracedFloat {
  /// The trace that has the float guards, which is the outermost one.
  TraceId trace;
  /// A number in the graph.
  Tensor value;
  /// The scalar arguments, by position, and the sizes that the float was computed from. Reading its
  /// value adds a guard on each.
  std::vector<std::size_t> arguments;
  ir::Shape sizes;
  /// Its position among the terms of the trace's float guards.
  std::size_t term = 0;
};

struct TracedTensor {
  TraceId trace;
  ir::ValueId value;
  Device device = {};
};

/// Has a layout, but no memory.
struct MetaTensor {
  runtime::Array layout;
};

/// A result of an op that a live call has recorded, but not yet run.
struct PendingTensor {
  TraceId recording = 0;
  /// Its position among the results on the tape.
  std::uint32_t result = 0;
  Device device = {};
  /// A mark that the recorder uses while it lists the tape's outputs.
  bool is_returned = false;
  /// The computed value, once there is one. Before that, the tensor that this one replaced in a
  /// variable, if any: the variable gets that back if the call fails.
  std::shared_ptr<const TensorState> value = {};
};

struct TensorState {
  std::variant<runtime::Array, TracedTensor, MetaTensor, PendingTensor> content;
  /// Whether it is an op's result and no view of an operand.
  bool is_new_memory = false;
  /// The trace or the live call inside which this memory was wrapped, or 0.
  TraceId borrower = 0;
  /// The state that stands in for a pending tensor once it has been filled.
  std::atomic<const TensorState*> filled_with = nullptr;
};

struct Access {
  static auto& state(auto& tensor) { return tensor.state_; }
  static auto& traced(auto& number) { return number.traced_; }
  static auto& integer(auto& scalar) { return scalar.integer_; }
  template <class Number>
  static auto& origin(Number& number) {
    if constexpr (std::same_as<std::remove_const_t<Number>, Scalar>) {
      return number.kind_ == Scalar::Kind::floating ? number.origin_ : number.integer_.origin_;
    } else {
      return number.origin_;
    }
  }
  /// A float's value. For a traced float, that is its value in the example call.
  static auto& real(auto& scalar) { return scalar.real_; }
};

}  // namespace frit::detail

namespace frit::frontend {

Tensor make_tensor(runtime::Array array, bool is_new_memory = false);
Tensor make_tensor(detail::TracedTensor traced, bool is_new_memory = false);
/// A view of memory that was wrapped inside the trace or the live call `borrower`.
Tensor make_borrowed(runtime::Array array, detail::TraceId borrower);
/// A tensor with this layout and no memory.
Tensor meta_like(runtime::Array layout);
/// The same view, or the same meta tensor, with a state of its own.
Tensor another_handle(const Tensor& tensor);

[[noreturn]] void refuse_undefined();
/// Raises for a traced or pending tensor that is used outside the mode that made it.
[[noreturn]] void refuse_escaped(const detail::TensorState& state);
/// Raises the error for reading a tensor's values while ops are recorded.
[[noreturn]] void refuse_to_read(const Tensor& tensor);
/// Raises unless a symbolic size or scalar of this trace may be used now. `what` names which it is.
void require_open(detail::TraceId trace, const char* what);

/// Raises if the tensor is undefined. For a pending tensor that has been filled, gives its value.
inline const detail::TensorState& state_of(const Tensor& tensor) {
  const detail::TensorState* const state = detail::Access::state(tensor).get();
  if (state == nullptr) {
    refuse_undefined();
  }
  const detail::TensorState* const value = state->filled_with.load(std::memory_order_acquire);
  return value != nullptr ? *value : *state;
}
/// Whether the tensor is traced or pending, so that only the mode that made it knows its type.
inline bool is_deferred(const Tensor& tensor) {
  const auto& content = state_of(tensor).content;
  return std::holds_alternative<detail::PendingTensor>(content) ||
         std::holds_alternative<detail::TracedTensor>(content);
}
/// The state that `state_of` gives, as a shared pointer.
std::shared_ptr<const detail::TensorState> settled_state(const Tensor& tensor);
/// Assigns to one of frit's own handles, without the `Journal` seeing it and undoing it later.
inline void repoint(Tensor& handle, const Tensor& tensor) {
  detail::Access::state(handle) = detail::Access::state(tensor);
}
/// Makes the handle of a pending tensor that has been filled point straight at its value.
void settle(Tensor& tensor);
/// Raises, saying why, if the tensor has no values: it is undefined, meta or traced, or this
/// thread is recording a call, whose writes have yet to be made.
const runtime::Array& array_of(const Tensor& tensor);
/// The same, but accepts a meta tensor.
const runtime::Array& layout_of(const Tensor& tensor);
/// The type of any defined tensor. A traced or pending one must belong to an open mode.
ir::TensorType type_of(const Tensor& tensor);

ir::SymInt sym_int_of(const Size& size);
Size make_size(const ir::SymInt& value);

/// The sizes as integers. A symbolic one is fixed to its present value by a guard.
runtime::Extents extents_of(const Sizes& sizes);

}  // namespace frit::frontend
