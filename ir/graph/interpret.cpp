#include "ir/graph/interpret.h"

namespace frit::ir {

ValueMap<std::uint32_t> last_uses(const Graph& graph) {
  ValueMap<std::uint32_t> last(graph);
  for (std::uint32_t index = 0; index < graph.nodes().size(); ++index) {
    for (const ValueId operand : graph.nodes()[index].call.operands) {
      last[operand] = index;
    }
  }
  return last;
}

}  // namespace frit::ir
