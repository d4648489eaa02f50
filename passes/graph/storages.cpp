#include "passes/graph/storages.h"

#include <algorithm>

#include "ir/graph/interpret.h"
#include "ir/types/layout.h"

namespace frit::passes {
namespace {

using ir::Graph;
using ir::Node;
using ir::ValueId;

bool has_symbolic_layout(const ir::TensorType& type) {
  return !std::ranges::all_of(type.sizes, &ir::SymInt::is_constant) ||
         !std::ranges::all_of(type.strides, &ir::SymInt::is_constant);
}

/// An op such as `reshape` gives a view or a copy, depending on its operand's layout. With symbolic
/// sizes, tracing may choose otherwise than eager would. This follows the effects of such choices.
struct Doubt {
  /// The value's strides may differ from eager's.
  bool in_layout = false;
  /// The value comes from a doubtful choice, or is a view of one that does.
  bool in_aliasing = false;
  /// Values that might share memory in eager form a family. This is the first value of it, whose
  /// storage they would all lie in if every doubtful choice gave a view.
  ValueId family;
  // These two describe a whole family, and are kept in its first value.
  bool has_doubtful_member = false;
  int times_returned = 0;
};

/// Whether a write, or a result that aliases an input or another result, could reveal a wrong
/// choice.
bool choice_could_be_seen(const Graph& graph) {
  ir::ValueMap<Doubt> doubts(graph);
  for (std::uint32_t index = 0; index + 1 < graph.nodes().size(); ++index) {
    const Node& node = graph.nodes()[index];
    const std::vector<ValueId>& operands = node.call.operands;
    Doubt doubt;
    doubt.in_layout = std::ranges::any_of(operands, [&](ValueId v) { return doubts[v].in_layout; });
    bool joins_family = node.is_view;
    if (!operands.empty()) {
      const Doubt& source = doubts[operands.front()];
      const ir::TensorType& source_type = graph.type_of(operands.front());
      Doubt& family = doubts[source.family];
      if (node.call.op->traits.writes && family.has_doubtful_member) {
        return true;
      }
      // A view of a layout that is eager's is a view in eager too, whatever the sizes.
      const bool chose_blindly =
          node.call.op->traits.may_copy && node.types.front().dtype == source_type.dtype &&
          (source.in_layout || (!node.is_view && has_symbolic_layout(source_type)));
      family.has_doubtful_member |= chose_blindly;
      joins_family |= chose_blindly;
      doubt.in_layout |= chose_blindly;
      doubt.in_aliasing = chose_blindly || (node.is_view && source.in_aliasing);
    }
    for (ValueId value{index, 0}; value.result < node.types.size(); ++value.result) {
      doubt.family = joins_family ? doubts[operands.front()].family : value;
      doubts[value] = doubt;
    }
  }
  for (const ValueId result : graph.outputs()) {
    ++doubts[doubts[result].family].times_returned;
  }
  return std::ranges::any_of(graph.outputs(), [&](ValueId result) {
    const ValueId family = doubts[result].family;
    const bool is_input = graph.node_of(family).kind == Node::Kind::placeholder;
    return doubts[result].in_aliasing && (is_input || doubts[family].times_returned > 1);
  });
}

}  // namespace

ir::ValueMap<ValueId> find_bases(const Graph& traced) {
  ir::ValueMap<ValueId> bases(traced);
  for (std::uint32_t index = 0; index < traced.nodes().size(); ++index) {
    const Node& node = traced.nodes()[index];
    for (ValueId value{index, 0}; value.result < node.types.size(); ++value.result) {
      bases[value] = node.is_view ? bases[node.call.operands.front()] : value;
    }
  }
  return bases;
}

std::optional<Graph> with_exact_aliasing(const Graph& traced) {
  if (!choice_could_be_seen(traced)) {
    return std::nullopt;
  }
  const ir::ExactLayouts exact_layouts;
  Graph exact;
  ir::rewrite(traced, exact, [&](const Node& node, const ir::Values<ValueId>& values) {
    return exact.add_copy(node, values);
  });
  return exact;
}

}  // namespace frit::passes
