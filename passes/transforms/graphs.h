#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "ir/graph/interpret.h"
#include "ir/ops/primitives/transforms.h"
#include "ir/ops/signatures.h"
#include "passes/decompositions/value.h"

// What the transforms share: they build functional graphs of users' ops, and inline them.
namespace frit::passes {

using ValueList = std::vector<Value>;
/// One flag for each input, operand or result.
using Flags = std::vector<bool>;
using ir::joined;

/// `count` items from `first` on, or as many as there are.
template <class Item>
std::vector<Item> part_of(const std::vector<Item>& items, std::size_t first,
                          std::size_t count = SIZE_MAX) {
  const auto begin = items.begin() + static_cast<std::ptrdiff_t>(first);
  return {begin, begin + static_cast<std::ptrdiff_t>(std::min(count, items.size() - first))};
}

/// The items whose flags are set.
template <class Item>
std::vector<Item> chosen(const std::vector<Item>& items, const Flags& flags) {
  std::vector<Item> kept;
  for (std::size_t index = 0; index < items.size(); ++index) {
    if (flags.at(index)) {
      kept.push_back(items[index]);
    }
  }
  return kept;
}

ir::Axes positions_of(const Flags& flags);
Flags either(Flags left, const Flags& right);
Flags flags_at(const ir::Axes& positions, std::size_t count);
ir::Types types_of(const ValueList& values);

Value zeros(Builder& builder, const ir::TensorType& type);
/// Makes the value a number, or a tensor, if the type says so. Promotion tells the two apart.
Value as_declared(const Value& value, const ir::TensorType& type);

using GraphBody = std::function<ValueList(Builder& builder, const ValueList& inputs)>;
/// The graph of what `body` emits, less its dead code.
ir::Graph graph_of(const ir::Types& inputs, const GraphBody& body);
ir::Subgraph subgraph_of(const ir::Types& inputs, const GraphBody& body);
/// A graph of just this call, which takes its operands.
ir::Graph graph_of(const ir::Call<ir::TensorType>& call);

/// Emits a graph's calls, and gives its outputs.
ValueList inline_graph(Builder& builder, const ir::Graph& graph, const ValueList& inputs);

/// Gives the nodes that the builder makes from now on the node's source, if it has one.
void adopt_source(Builder& builder, const ir::Node& node);

/// What errors and dumps say of a call: the user's op that it is a part of, and the user's line.
struct Origin {
  std::string op;
  std::string source;

  /// That of a node in the graph that stands for this call.
  [[nodiscard]] Origin entered(const ir::Node& node) const;
  void apply_to(Builder& builder) const;
  [[noreturn]] void refuse(std::string_view why) const;
};

/// What a value may depend on another through.
enum class Paths : std::uint8_t { all, differentiable };
/// Which values may depend on the flagged inputs.
ir::ValueMap<char> dependent_values(const ir::Graph& graph, const Flags& inputs, Paths paths);
Flags dependent_outputs(const ir::Graph& graph, const Flags& inputs, Paths paths);
/// Also flags each carry of a loop that some iteration makes depend on a flagged input. The carry
/// is `count` inputs from `first` on, and the first `count` outputs.
Flags spread_through_carry(const ir::Graph& body, Flags inputs, std::size_t first,
                           std::size_t count, Paths paths);

}  // namespace frit::passes
