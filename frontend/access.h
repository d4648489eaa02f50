#pragma once

// What lies behind the public Tensor, Size and Scalar.

#include <frit/tensor.h>

#include <cstdint>
#include <memory>
#include <variant>
#include <vector>

#include "ir/graph.h"
#include "runtime/array.h"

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

struct TensorState {
  std::variant<runtime::Array, TracedTensor, MetaTensor> content;
};

struct Access {
  static auto& state(auto& tensor) { return tensor.state_; }
  static auto& traced(auto& number) { return number.traced_; }
  /// Of a traced float, the value in the example call.
  static auto& real(auto& scalar) { return scalar.real_; }
};

}  // namespace frit::detail

namespace frit::frontend {

Tensor make_tensor(runtime::Array array);
Tensor make_tensor(detail::TracedTensor traced);

/// Raises if the tensor is undefined.
const detail::TensorState& state_of(const Tensor& tensor);
/// Raises, saying why, if the tensor has no values: it is undefined, meta, or traced.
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
