#include "passes/graph/freeze.h"

#include <algorithm>
#include <functional>

#include "ir/graph/interpret.h"
#include "ir/ops/primitives/primitives.h"
#include "passes/graph/dead_code.h"

namespace frit::passes {
namespace {

using ir::Graph;
using ir::Node;
using ir::ValueId;

/// A value this small may be kept even though it is larger than what it comes from.
constexpr double negligible_bytes = 65536;

bool is_static(const ir::Argument& argument) {
  const auto is_constant = [](const ir::SymInt& size) { return ir::canonical(size).is_constant(); };
  if (const auto* shape = std::get_if<ir::Shape>(&argument)) {
    return std::ranges::all_of(*shape, is_constant);
  }
  const auto* integer = std::get_if<ir::SymInt>(&argument);
  // A graph may have symbols of its own.
  return integer != nullptr ? is_constant(*integer)
                            : !std::holds_alternative<ir::Subgraph>(argument);
}

double bytes_of(const Node& node) {
  const ir::TensorType& type = node.types.front();
  return static_cast<double>(ir::example_of(type.numel()) * size_of(type.dtype));
}

enum class Fate : std::uint8_t { setup_only, kept, each_call };

/// A fixed value that each call reads is kept, unless it is a view or would take longer to read
/// than to compute. It `is_expanded` if the call makes a larger fixed value of it, as when it
/// dequantises a weight. Keeping one elementwise step of that work would only add to what the call
/// reads.
bool is_worth_keeping(const Node& node, double source_bytes, bool is_expanded) {
  const ir::prim::Role role = ir::role_of(node.call);
  if (node.kind != Node::Kind::call || role == ir::prim::Role::view) {
    return false;
  }
  const bool is_cheap = role == ir::prim::Role::elementwise || role == ir::prim::Role::selection;
  return ir::kind_of(node.call) == ir::prim::Kind::contiguous ||
         bytes_of(node) <= std::max(is_expanded && is_cheap ? 0 : source_bytes, negligible_bytes);
}

std::vector<Fate> choose_fates(const Graph& graph,
                               const std::vector<std::optional<double>>& fixed) {
  std::vector<Fate> fates(fixed.size(), Fate::setup_only);
  std::vector<bool> is_expanded(fixed.size());
  for (std::size_t id = fixed.size(); id-- > 0;) {
    const Node& node = graph.nodes()[id];
    const double sources = fixed[id].value_or(0);
    if (!fixed[id]) {
      fates[id] = Fate::each_call;
    } else if (fates[id] == Fate::each_call && sources > 0 &&
               is_worth_keeping(node, sources, is_expanded[id])) {
      fates[id] = Fate::kept;
    }
    if (fates[id] == Fate::each_call) {
      const bool expands =
          is_expanded[id] || (fixed[id] && ir::role_of(node.call) != ir::prim::Role::view);
      for (const ValueId operand : node.call.operands) {
        fates[operand.node] = Fate::each_call;
        is_expanded[operand.node] = is_expanded[operand.node] || expands;
      }
    }
  }
  return fates;
}

/// Copies the calls of `whole` that `is_copied` marks into a graph that has all of its inputs, and
/// then one more for each value in `given`, which ascend. The outputs are `wanted`.
Graph extract(const Graph& whole, const std::vector<bool>& is_copied,
              const std::vector<ValueId>& given, std::vector<ValueId> wanted) {
  Graph part(whole.form());
  for (const ValueId input : whole.inputs()) {
    part.add_placeholder(whole.node_of(input).name, whole.type_of(input));
  }
  const auto on_input = [&](const Node&, std::size_t position) { return part.inputs()[position]; };
  std::size_t next = 0;
  const auto on_call = [&](const Node& node, const ir::Values<ValueId>& values) {
    const std::size_t id = whole.position_of(node);
    if (next < given.size() && given[next].node == id) {
      return std::vector{part.add_placeholder(fmt::format("frozen{}", next++), node.types.front())};
    }
    return is_copied[id] ? part.add_copy(node, values) : std::vector<ValueId>();
  };
  const auto values = ir::interpret_nodes<ValueId>(whole, on_input, on_call);
  std::ranges::transform(wanted, wanted.begin(), std::cref(values));
  part.add_output(std::move(wanted));
  return remove_dead_code(std::move(part));
}

}  // namespace

std::vector<bool> choose_frozen(const ir::Boundary& boundary, std::vector<bool> may_freeze) {
  may_freeze.resize(boundary.inputs.size());
  for (const ir::Destination& destination : boundary.destinations) {
    if (destination.input) {
      may_freeze[*destination.input] = false;
    }
  }
  return may_freeze;
}

std::vector<std::optional<double>> find_fixed(const Graph& graph,
                                              const std::vector<bool>& is_frozen) {
  std::vector<std::optional<double>> fixed;
  if (std::ranges::count(is_frozen, true) == 0) {
    return fixed;
  }
  std::size_t input = 0;
  for (const Node& node : graph.nodes()) {
    std::optional<double> bytes;
    if (node.kind == Node::Kind::placeholder) {
      if (is_frozen[input++] && is_static(node.types.front().sizes)) {
        bytes = bytes_of(node);
      }
    } else if (node.kind == Node::Kind::call && node.types.size() == 1 &&
               ir::kind_of(node.call) != ir::prim::Kind::bind_size &&
               std::ranges::all_of(node.call.arguments, is_static)) {
      bytes = 0;
      for (const ValueId operand : node.call.operands) {
        const std::optional<double> more = fixed[operand.node];
        bytes = bytes && more ? std::optional(std::max(*bytes, *more)) : std::nullopt;
      }
    }
    fixed.push_back(bytes);
  }
  return fixed;
}

std::optional<FrozenSplit> split_frozen(const Graph& graph, ir::Boundary& boundary,
                                        const std::vector<bool>& is_frozen) {
  const auto fixed = find_fixed(graph, is_frozen);
  const std::vector<Fate> fates = choose_fates(graph, fixed);
  std::vector<bool> in_setup;
  std::vector<bool> in_rest;
  std::vector<ValueId> kept;
  for (std::uint32_t id = 0; id < fates.size(); ++id) {
    in_setup.push_back(fixed[id].has_value());
    in_rest.push_back(fates[id] == Fate::each_call);
    if (fates[id] == Fate::kept) {
      kept.push_back({id});
    }
  }
  if (kept.empty()) {
    return std::nullopt;
  }
  // Not a nested initializer: GCC 12 destroys its members twice if a later one throws.
  FrozenSplit split;
  split.setup = extract(graph, in_setup, {}, kept);
  split.boundary.inputs = boundary.inputs;
  split.rest = extract(graph, in_rest, kept, graph.outputs());
  for (std::size_t input = 0; input < is_frozen.size(); ++input) {
    if (is_frozen[input]) {
      split.frozen_inputs.push_back(input);
    }
  }
  for (const ValueId value : kept) {
    const ir::TensorType& type = graph.type_of(value);
    split.boundary.results.push_back(
        {ir::Returned::Base::destination, split.boundary.destinations.size(), type});
    split.boundary.destinations.push_back({type});
    boundary.inputs.push_back(type);
  }
  return split;
}

}  // namespace frit::passes
