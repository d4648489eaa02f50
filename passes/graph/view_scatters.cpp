#include "passes/graph/view_scatters.h"

#include <algorithm>

#include "ir/ops/indexing/scatter.h"
#include "ir/ops/primitives/primitives.h"

namespace frit::passes {

using ir::TensorType;
using ir::ValueId;

namespace {

/// What lies behind the conversions and broadcasts that change nothing.
ValueId without_identities(const ir::Graph& graph, ValueId value) {
  while (true) {
    const ir::Call<ValueId>& call = graph.node_of(value).call;
    const bool is_identity = call.op != nullptr &&
                             (call.op->name == "to" || call.op->name == "expand") &&
                             graph.type_of(call.operands.front()) == graph.type_of(value);
    if (!is_identity) {
      return value;
    }
    value = call.operands.front();
  }
}

}  // namespace

bool ViewScatters::includes(ir::Op op) {
  return op->name == "slice_scatter" || op->name == "select_scatter" ||
         op->name == "diagonal_scatter";
}

ValueId ViewScatters::add(const ir::Call<ValueId>& scatter, const TensorType& layout,
                          const std::string& source) {
  const auto type_of = [this](ValueId value) { return graph_.type_of(value); };
  const ir::Call<ValueId>* innermost = &scatter;
  TensorType view = ir::filled_view(scatter.map(type_of), layout);
  while (true) {
    const auto inner = scatters_.find(innermost->operands[1]);
    if (inner == scatters_.end() || graph_.type_of(inner->first).dtype != layout.dtype ||
        !is_filled_view(inner->second.operands[0], *innermost)) {
      break;
    }
    innermost = &inner->second;
    view = ir::filled_view(innermost->map(type_of), view);
  }
  // `x[i] += y` ends by assigning the view to itself.
  if (is_filled_view(innermost->operands[1], *innermost)) {
    return scatter.operands[0];
  }
  const ValueId values =
      graph_.add_call(ir::call_of(ir::prim::Cast{innermost->operands[1], layout.dtype}), source)[0];
  const ir::prim::Update update{scatter.operands[0], values, layout.strides, view.strides,
                                view.offset - layout.offset};
  const ValueId result = graph_.add_call(ir::call_of(update), source).front();
  scatters_.emplace(result, scatter);
  return result;
}

/// Whether the value is the part of the scatter's base that the scatter replaces.
bool ViewScatters::is_filled_view(ValueId value, const ir::Call<ValueId>& scatter) const {
  const ir::Call<ValueId>& view = graph_.node_of(without_identities(graph_, value)).call;
  const auto same = [](const auto& left, const auto& right) { return ir::identical(left, right); };
  return view.op != nullptr && view.op->name + "_scatter" == scatter.op->name &&
         view.operands.front() == scatter.operands.front() &&
         std::ranges::equal(std::span(view.arguments).subspan(1),
                            std::span(scatter.arguments).subspan(2), same);
}

}  // namespace frit::passes
