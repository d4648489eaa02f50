#include "passes/dead_code.h"

#include <algorithm>
#include <functional>

namespace frit::passes {
namespace {

using ir::Node;
using ir::ValueId;

std::vector<bool> find_live(const std::vector<Node>& nodes) {
  std::vector<bool> live(nodes.size());
  for (std::size_t index = nodes.size(); index-- > 0;) {
    const Node& node = nodes[index];
    if (node.kind != Node::Kind::call || node.call.op->traits.may_raise) {
      live[index] = true;
    }
    if (live[index]) {
      for (const ValueId operand : node.call.operands) {
        live[operand.node] = true;
      }
    }
  }
  return live;
}

}  // namespace

void forget_sources_of_dead_code(ir::Graph& graph) {
  const std::vector<bool> live = find_live(graph.nodes());
  for (std::size_t node = 0; node < live.size(); ++node) {
    if (!live[node]) {
      graph.set_source(node, {});
    }
  }
}

ir::Graph remove_dead_code(ir::Graph graph) {
  ensure(graph.form() == ir::Graph::Form::functional, "an unused node has no effect");
  const std::vector<bool> live = find_live(graph.nodes());
  if (std::ranges::all_of(live, std::identity{})) {
    return graph;
  }
  ir::Graph pruned(graph.form());
  std::vector<std::uint32_t> new_index(live.size());
  const auto moved = [&](ValueId value) { return ValueId{new_index[value.node], value.result}; };
  for (std::size_t index = 0; index < live.size(); ++index) {
    if (!live[index]) {
      continue;
    }
    const Node& node = graph.nodes()[index];
    new_index[index] = static_cast<std::uint32_t>(pruned.nodes().size());
    switch (node.kind) {
      case Node::Kind::placeholder:
        pruned.add_placeholder(node.name, node.types.front());
        break;
      case Node::Kind::call:
        pruned.add_call(node.call.map(moved), node.source);
        break;
      case Node::Kind::output:
        pruned.add_output(node.call.map(moved).operands);
        break;
    }
  }
  return pruned;
}

}  // namespace frit::passes
