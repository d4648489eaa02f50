#include "passes/lowering/scatter_checks.h"

#include <algorithm>

#include "ir/graph/match.h"
#include "ir/ops/primitives/primitives.h"
#include "ir/sizes/guards.h"

namespace frit::passes {

std::vector<bool> checks_left_to_scatters(const ir::Graph& graph,
                                          const std::vector<bool>& overwrites) {
  std::vector<int> uses(graph.nodes().size());
  for (const ir::Node& node : graph.nodes()) {
    for (const ir::ValueId operand : node.call.operands) {
      ++uses[operand.node];
    }
  }
  std::vector<bool> is_left(uses.size());
  // Errors keep their order, so only the latest check can wait. Nor may it wait past a write, which
  // could change its indices.
  constexpr std::uint32_t none = UINT32_MAX;
  std::uint32_t latest = none;
  for (std::uint32_t position = 0; position < uses.size(); ++position) {
    const ir::Node& node = graph.nodes()[position];
    if (node.kind != ir::Node::Kind::call) {
      continue;
    }
    const auto scatter = ir::match<ir::prim::Scatter>(node.call);
    // A scatter into nothing has no loop.
    if (scatter && latest != none && !overwrites[position] && uses[latest] == 1 &&
        std::ranges::count(scatter->indices, ir::ValueId{latest}) > 0 &&
        ir::canonical(node.types.front().numel()) != 0) {
      is_left[latest] = true;
    }
    if (ir::kind_of(node.call) == ir::prim::Kind::check) {
      latest = position;
    } else if (node.call.may_raise() || overwrites[position]) {
      latest = none;
    }
  }
  return is_left;
}

}  // namespace frit::passes
