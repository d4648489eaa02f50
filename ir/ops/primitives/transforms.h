#pragma once

#include <cstdint>
#include <tuple>
#include <vector>

#include "ir/base/dtypes.h"
#include "ir/ops/primitives/primitives.h"

// The primitives that stand for a transform of a graph. Like those of control_flow.h, they appear
// in traced graphs, and they are pure. passes/transforms/expand.h replaces them by ordinary ops.
namespace frit::ir::prim {

/// Reverse mode. The results are those of `function(primals..., captured...)`, and then a gradient
/// for each primal.
template <class T>
struct Vjp {
  static constexpr Kind kind = Kind::vjp;
  Subgraph function;
  std::vector<T> primals;
  std::vector<T> captured;
  /// One for each of the function's first results. The others are not differentiated.
  std::vector<T> cotangents;
  auto fields() const { return std::tie(function, primals, captured, cotangents); }
};

/// Forward mode. The results are those of `function(primals..., captured...)`, and then the
/// tangents of the first `count` of them.
template <class T>
struct Jvp {
  static constexpr Kind kind = Kind::jvp;
  Subgraph function;
  std::vector<T> primals;
  std::vector<T> captured;
  /// One for each primal.
  std::vector<T> tangents;
  std::int64_t count;
  auto fields() const { return std::tie(function, primals, captured, tangents, count); }
};

/// Applies the function to each slice along the first axis, and stacks the results.
template <class T>
struct Vmap {
  static constexpr Kind kind = Kind::vmap;
  Subgraph function;
  SymInt size;
  std::vector<T> operands;
  /// The positions of the operands that are sliced. Every slice sees the others whole.
  Axes mapped;
  /// The positions of the results that are not stacked. They must not depend on a mapped operand.
  Axes shared = {};
  /// Set if the function is one op that must not be batched before it is differentiated, because
  /// the parts into which batching would break it have a worse derivative.
  bool is_opaque = false;
  auto fields() const { return std::tie(function, size, operands, mapped, shared, is_opaque); }
};

/// `function(operands...)`. A backward pass computes its intermediate values again.
template <class T>
struct Checkpoint {
  static constexpr Kind kind = Kind::checkpoint;
  Subgraph function;
  std::vector<T> operands;
  auto fields() const { return std::tie(function, operands); }
};

/// The first `count` results of `function(arguments..., captured...)`, whose derivative with
/// respect to the arguments is given by one of these:
///
///     the arguments' cotangents = rule(the other results..., cotangents..., rule_captured...)
///     the results' tangents     = rule(arguments..., tangents..., rule_captured...)
template <class T>
struct CustomDerivative {
  static constexpr Kind kind = Kind::custom_derivative;
  Subgraph function;
  Subgraph rule;
  std::vector<T> arguments;
  std::vector<T> captured;
  std::vector<T> rule_captured;
  std::int64_t count;
  /// Whether the rule is of the first kind.
  bool is_reverse;
  auto fields() const {
    return std::tie(function, rule, arguments, captured, rule_captured, count, is_reverse);
  }
};

}  // namespace frit::ir::prim

namespace frit::ir {

inline bool is_differentiable(DType dtype) {
  return category_of(dtype) >= Category::floating;
}

}  // namespace frit::ir
