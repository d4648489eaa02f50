#pragma once

// What lies behind the public Tensor, Size and Scalar.

#include <frit/tensor.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <variant>
#include <vector>

#include "ir/graph/graph.h"
#include "runtime/core/array.h"

namespace frit::detail {

/// Never used twice in a process, so that a value cannot pass for one of a later trace.
using TraceId = std::uint64_t;

struct TracedSize {
  TraceId trace;
  ir::SymInt value;
};

struct TracedFloat {
  /// A number in the graph.
  Tensor value;
  /// What it was computed from, which is guarded if its value is read: scalar arguments, by their
  /// positions, and sizes.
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
  /// What it is filled with. Until then, the tensor that it replaced in a variable, if any, which
  /// takes its place should the call fail.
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
  /// Of a traced float, the value in the example call.
  static auto& real(auto& scalar) { return scalar.real_; }
};

}  // namespace frit::detail

namespace frit::frontend {

Tensor make_tensor(runtime::Array array, bool is_new_memory = false);
Tensor make_tensor(detail::TracedTensor traced);
/// A view of memory that was wrapped inside the trace or the live call `borrower`.
Tensor make_borrowed(runtime::Array array, detail::TraceId borrower);
/// A tensor with this layout and no memory.
Tensor meta_like(runtime::Array layout);
/// The same view, or the same meta tensor, with a state of its own.
Tensor another_handle(const Tensor& tensor);

[[noreturn]] void refuse_undefined();
/// Raises if the tensor is undefined. Of a pending tensor that has been filled, it gives the value.
inline const detail::TensorState& state_of(const Tensor& tensor) {
  const detail::TensorState* const state = detail::Access::state(tensor).get();
  if (state == nullptr) {
    refuse_undefined();
  }
  const detail::TensorState* const value = state->filled_with.load(std::memory_order_acquire);
  return value != nullptr ? *value : *state;
}
/// Shares what `state_of` gives.
std::shared_ptr<const detail::TensorState> settled_state(const Tensor& tensor);
/// Assigns to a handle of frit's own, which no journal of the user's variables should put back.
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
/// Of any defined tensor. A traced one must belong to this thread's trace.
ir::TensorType type_of(const Tensor& tensor);

ir::SymInt sym_int_of(const Size& size);
Size make_size(const ir::SymInt& value);

/// The rank-0 tensor, with `is_number` set, as which a scalar reaches an op.
Tensor number_of(const Scalar& scalar);
/// The same for a rank-0 tensor of bool, i64 or f64.
Tensor as_number(const Tensor& tensor);

/// Fixes any symbolic size with a guard.
runtime::Extents extents_of(const Sizes& sizes);

}  // namespace frit::frontend
