#include "passes/decompositions/panels.h"

#include <ranges>

#include "ir/base/dtypes.h"
#include "ir/ops/reductions.h"

namespace frit::passes {

Value panels_of(const Value& matrices) {
  Builder& builder = matrices.builder();
  const auto element_bytes = static_cast<int>(size_of(ir::widened(matrices.dtype())));
  const int width = builder.target().panel_columns(element_bytes);
  const ir::SymInt count = ir::ceil_div(matrices.size(-1), width);
  const std::int64_t last = matrices.rank() - 1;

  ir::Shape sizes = matrices.sizes();
  sizes.back() = count * width - sizes.back();
  const Value filled =
      call("prim.concat", std::vector{matrices, builder.full(sizes, 0, matrices.dtype())}, last);
  sizes.back() = count;
  sizes.emplace_back(width);
  ir::Axes order = ir::axis_range(0, last + 2);
  std::swap(order[last - 1], order[last]);
  return call("prim.contiguous", permute(reshape(filled, sizes), order));
}

Value unwidened(const Value& x) {
  constexpr std::size_t most_views = 16;
  Builder& builder = x.builder();
  const ir::Graph& graph = builder.graph();
  std::vector<ir::Call<ir::ValueId>> views;
  ir::Call<ir::ValueId> made = graph.node_of(x.id()).call;
  while (made.op != nullptr && is_view_primitive(made.op) && views.size() < most_views) {
    views.push_back(made);
    made = graph.node_of(views.back().operands[0]).call;
  }
  if (x.dtype() != DType::f32 || made.op == nullptr ||
      made.op->traits.primitive != ir::Primitive::cast ||
      !ir::is_half(graph.type_of(made.operands[0]).dtype)) {
    return x;
  }
  Value narrow(builder, made.operands[0], graph.type_of(made.operands[0]));
  for (const auto& view : std::views::reverse(views)) {
    narrow = builder.emit(view.map([&](ir::ValueId) { return narrow; })).front();
  }
  return narrow;
}

bool is_view_primitive(ir::Op op) {
  const std::string_view name = op->name;
  return name == "prim.reshape" || name == "prim.permute" || name == "prim.broadcast" ||
         name == "prim.slice";
}

}  // namespace frit::passes
