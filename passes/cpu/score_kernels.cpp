#include "passes/cpu/score_kernels.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "passes/cpu/tiles.h"
#include "passes/lowering/elements.h"

namespace frit::passes {
namespace {

using ir::BufferId;
using ir::Expr;
using ir::Shape;

/// The function's result at an index. The dot product is `dot`, and each captured input is read
/// where its operand lies.
Expr score_at(const ir::Graph& function, const Shape& index, Expr dot,
              std::span<const ir::Strided> operands, LoopContext& context) {
  Elements elements(function, context);
  elements.bind(function.inputs().front(), dot->slot);
  // An operand may be a view, so each gets a storage with its strides until the loads are made.
  std::unordered_map<BufferId, const ir::Strided*> views;
  const auto captured = std::span(function.inputs()).subspan(1);
  for (auto operand = operands.last(captured.size()).begin(); const ir::ValueId input : captured) {
    const BufferId view = context.new_storage(
        {function.type_of(input).dtype, elements.sizes_of(input), operand->strides});
    elements.bind(input, view);
    views[view] = &*operand++;
  }
  const auto redirect = [&](ir::ExprNode& node) {
    if (node.kind != ir::ExprNode::Kind::load) {
      return Expr();
    }
    if (node.slot == dot->slot) {
      return dot;
    }
    const ir::Strided& operand = *views.at(node.slot);
    node.slot = operand.buffer;
    node.index = node.index + operand.offset;
    return Expr();
  };
  // An explanation knows only the nodes of the outer graph.
  Decisions* const decisions = std::exchange(context.decisions, nullptr);
  const Expr score = elements.at(function.outputs().front(), index);
  context.decisions = decisions;
  return ir::Rewriter(context.pool, ir::replacing({}), redirect)(score);
}

}  // namespace

void attach_score_kernel(ir::LibraryCall& call, KernelTable& kernels, LoopContext& context) {
  auto* attention = std::get_if<ir::Attention>(&call.work);
  if (attention == nullptr || !attention->score_function) {
    return;
  }
  const ir::Subgraph function = *std::exchange(attention->score_function, std::nullopt);
  const DType dtype = function.input_types().front().dtype;
  const std::int64_t lanes = context.target.panel_columns(static_cast<int>(size_of(dtype)));
  const Shape batch = context.new_index(call.batch);
  const Tiles panels(context.new_axis(attention->queries), lanes, context);
  const ir::SymInt key = context.new_index({attention->keys}).front();

  const BufferId tile = context.new_storage(
      ir::TensorType::contiguous(dtype, joined(call.batch, {attention->queries, attention->keys})));
  const Expr dot =
      context.pool.load(dtype, tile, key * lanes + panels.within, context.pool.truth(true));
  const Shape index = joined(batch, {panels.whole, key});
  Stage stage{.axes = axes_in({panels.within}),
              .address = dot,
              .value = score_at(function.graph(), index, dot, call.operands, context)};
  const Schedule schedule = schedule_tile(kernel_of(std::move(stage), context),
                                          joined(batch, {panels.tile, key}), context);
  ensure(schedule.scratch_bytes == 0, "a kernel of one loop needs no scratch");

  ir::FusedKernel& kernel = attention->score_kernel.emplace(kernels.launch_of(schedule));
  std::vector<BufferId>& buffers = kernel.launch.buffers;
  kernel.tile = std::ranges::find(buffers, tile) - buffers.begin();
  kernel.tile_columns = lanes;
  buffers.at(kernel.tile) = call.operands.front().buffer;
}

}  // namespace frit::passes
