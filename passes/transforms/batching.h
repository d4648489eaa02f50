#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "passes/transforms/expand.h"
#include "passes/transforms/graphs.h"

// vmap. It emits a graph's calls for a whole batch of inputs at once:
//
//   reduce(x: f32[3], axes=[0])  ->  reduce(x: f32[size, 3], axes=[1])
//
// The table has rules for primitives alone. Any other call is replaced by its `simpler_form`.
namespace frit::passes {

/// What stands for one value of the graph.
struct Batched {
  /// If it is batched, it has the batch as an extra first axis.
  Value value;
  bool is_batched = false;
};
using BatchedList = std::vector<Batched>;

struct Batch {
  Builder& builder;
  ir::SymInt size;
  Next next;
  /// Under a branch or a loop that only some of the batch takes, a flag for each that does. The
  /// others must not raise errors, or keep a loop going.
  std::optional<Value> live = {};

  [[nodiscard]] BatchedList apply(const ir::Graph& graph, const BatchedList& inputs) const;

  /// The value with the batch axis, along which it is repeated if it had none.
  [[nodiscard]] Value spread(const Batched& x) const;
  [[nodiscard]] ir::Call<Value> spread(const ir::Call<Batched>& call) const;
  /// Leaves the call to be batched after it has been differentiated.
  [[nodiscard]] BatchedList defer(const ir::Call<ir::TensorType>& call,
                                  const BatchedList& operands) const;
};

BatchedList as_batched(const ValueList& values, const Flags& are_batched);
BatchedList all_batched(const ValueList& values);
ValueList values_of(const BatchedList& list);
Flags are_batched(const BatchedList& list);
/// Gives a vector with one element for each of the batch the axes to broadcast against `x`.
Value lined_up(const Value& vector, const Value& x);

struct BatchingRule {
  std::string_view op;
  /// Some operand is batched.
  BatchedList (*apply)(const Batch& batch, const ir::Call<Batched>& call);
};

/// The rule of a primitive that takes any leading axes, which all of its operands share. The
/// elementwise primitives have it without a row.
BatchedList over_leading_axes(const Batch& batch, const ir::Call<Batched>& call);

// One family a file. Each is also listed in batching.cpp.
std::vector<BatchingRule> primitive_batching_rules();
std::vector<BatchingRule> higher_order_batching_rules();

}  // namespace frit::passes
