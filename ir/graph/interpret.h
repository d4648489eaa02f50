#pragma once

// The one walk over a graph. Running it, tracing it again and rewriting it differ only in what a
// value is, and in what is done with each call.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "ir/base/fail.h"
#include "ir/graph/graph.h"
#include "ir/graph/value_map.h"

namespace frit::ir {

/// What each value of a graph has come to stand for. `node.call.map(values)` looks up a call's
/// operands.
template <class Value>
class Values {
 public:
  explicit Values(const Graph& graph) : values_(graph) {}

  const Value& operator()(ValueId id) const {
    const std::optional<Value>& value = values_[id];
    if (!value) {
      fail(Error::Kind::internal, "internal error: node {} is read but has no value", id.node);
    }
    return *value;
  }
  void set(ValueId id, Value value) { values_[id].emplace(std::move(value)); }
  void drop(ValueId id) { values_[id].reset(); }

 private:
  ValueMap<std::optional<Value>> values_;
};

/// How long `interpret` holds a value. One that owns memory is best dropped early.
enum class Keep : std::uint8_t { to_the_end, to_last_use };

/// For each value, the position of the last node that reads it, or 0 if none does.
ValueMap<std::uint32_t> last_uses(const Graph& graph);

/// Visits the nodes in order, and gives the values that are held at the end.
/// `on_input(node, position)` gives the value of a placeholder. `on_call(node, values)` gives a
/// list with a call's results, which may be empty if nothing will read them.
template <class Value, class OnInput, class OnCall>
Values<Value> interpret_nodes(const Graph& graph, const OnInput& on_input, const OnCall& on_call,
                              Keep keep = Keep::to_the_end) {
  Values<Value> values(graph);
  const auto last_use = keep == Keep::to_last_use ? std::optional(last_uses(graph)) : std::nullopt;
  std::size_t inputs = 0;
  for (std::uint32_t index = 0; index + 1 < graph.nodes().size(); ++index) {
    const Node& node = graph.nodes()[index];
    if (node.kind == Node::Kind::placeholder) {
      values.set({index, 0}, on_input(node, inputs++));
      continue;
    }
    std::uint32_t result = 0;
    for (Value& value : on_call(node, std::as_const(values))) {
      const ValueId id{index, result++};
      if (!last_use || (*last_use)[id] != 0) {
        values.set(id, std::move(value));
      }
    }
    for (const ValueId operand : node.call.operands) {
      if (last_use && (*last_use)[operand] == index) {
        values.drop(operand);
      }
    }
  }
  return values;
}

/// The same, but gives the values of the graph's outputs.
template <class Value, class OnInput, class OnCall>
std::vector<Value> interpret(const Graph& graph, const OnInput& on_input, const OnCall& on_call,
                             Keep keep = Keep::to_the_end) {
  const Values<Value> values = interpret_nodes<Value>(graph, on_input, on_call, keep);
  return graph.nodes().back().call.map(values).operands;
}

/// Fills `into` with the placeholders and outputs of `graph`, and with whatever `on_call`, which is
/// as for `interpret`, adds to it for each call.
template <class OnCall>
void rewrite(const Graph& graph, Graph& into, const OnCall& on_call) {
  const auto copy_input = [&into](const Node& node, std::size_t /*position*/) {
    return into.add_placeholder(node.name, node.types.front());
  };
  into.add_output(interpret<ValueId>(graph, copy_input, on_call));
}

}  // namespace frit::ir
