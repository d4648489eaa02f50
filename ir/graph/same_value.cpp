#include "ir/graph/same_value.h"

#include <algorithm>

namespace frit::ir {

bool is_same_value(const Graph& graph, ValueId left, ValueId right) {
  constexpr int most_ops = 64;
  const std::uint32_t last = std::max(left.node, right.node);
  std::uint32_t first = last;
  std::vector<std::pair<ValueId, ValueId>> pending{{left, right}};
  for (int ops = 0; !pending.empty();) {
    const auto [one, other] = pending.back();
    pending.pop_back();
    if (one == other) {
      continue;
    }
    const Call<ValueId>& call = graph.node_of(one).call;
    const Call<ValueId>& twin = graph.node_of(other).call;
    if (++ops > most_ops || call.op == nullptr || call.op != twin.op ||
        one.result != other.result ||
        !std::ranges::equal(call.arguments, twin.arguments, identical)) {
      return false;
    }
    first = std::min({first, one.node, other.node});
    for (std::size_t index = 0; index < call.operands.size(); ++index) {
      pending.emplace_back(call.operands[index], twin.operands[index]);
    }
  }
  const auto writes = [](const Node& node) {
    return node.call.op != nullptr && node.call.op->traits.writes;
  };
  return std::ranges::none_of(std::span(graph.nodes()).subspan(first, last - first), writes);
}

}  // namespace frit::ir
