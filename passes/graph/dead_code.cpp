#include "passes/graph/dead_code.h"

#include <algorithm>
#include <functional>

#include "ir/graph/interpret.h"

namespace frit::passes {
namespace {

using ir::Node;
using ir::ValueId;

std::vector<bool> find_live(const std::vector<Node>& nodes) {
  std::vector<bool> live(nodes.size());
  for (std::size_t index = nodes.size(); index-- > 0;) {
    const Node& node = nodes[index];
    if (node.kind != Node::Kind::call || node.call.may_raise()) {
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
  ir::rewrite(graph, pruned, [&](const Node& node, const ir::Values<ValueId>& values) {
    return live[graph.position_of(node)] ? pruned.add_copy(node, values) : std::vector<ValueId>();
  });
  return pruned;
}

}  // namespace frit::passes
