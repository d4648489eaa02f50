#pragma once

#include <optional>

#include "ir/graph/graph.h"
#include "ir/ops/primitives/primitives.h"

// The pieces of which passes build their patterns. A missing value matches nothing, so that one
// match can be passed to the next.
namespace frit::ir {

/// `made_by<prim::Reshape>(graph, x)` gives the reshape whose result is `x`, if there is one.
template <template <class> class Prim>
std::optional<Prim<ValueId>> made_by(const Graph& graph, std::optional<ValueId> value) {
  return value ? match<Prim>(graph.node_of(*value).call) : std::nullopt;
}

/// The same for a scalar primitive. Null if the value comes from anything else.
inline const Call<ValueId>* made_by(const Graph& graph, Primitive scalar,
                                    std::optional<ValueId> value) {
  const Call<ValueId>* call = value ? &graph.node_of(*value).call : nullptr;
  return call != nullptr && call->op == op_of(scalar) ? call : nullptr;
}

/// The tensor of rank 0 that the value is, or is a broadcast of.
inline std::optional<ValueId> repeated_element(const Graph& graph, ValueId value) {
  const Call<ValueId>& call = graph.node_of(value).call;
  const ValueId source = kind_of(call) == prim::Kind::broadcast ? call.operands.front() : value;
  return graph.type_of(source).rank() == 0 ? std::optional(source) : std::nullopt;
}

}  // namespace frit::ir
