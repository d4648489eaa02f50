#include "passes/serial/indexed_carry.h"

#include <optional>

#include "ir/ops/primitives/control_flow.h"
#include "ir/ops/primitives/primitives.h"

namespace frit::passes::serial {
namespace {

namespace prim = ir::prim;
using ir::ValueId;

/// A write counts as small if the tensor is at least this many times as large.
constexpr int smallest_ratio = 8;

/// Whether any of the small writes that make the next carry moves. Empty if other ops make it.
std::optional<bool> has_moving_write(const ir::Node& node, std::size_t carry) {
  const auto loop = ir::match<prim::For>(node.call);
  if (!loop || carry >= loop->carry.size()) {
    return std::nullopt;
  }
  const ir::Graph& body = loop->body.graph();
  ValueId value = body.outputs()[carry];
  const ir::SymInt elements = body.type_of(value).numel();
  const auto is_small = [&](ValueId written) {
    return ir::provably_nonnegative(elements - (smallest_ratio * body.type_of(written).numel()));
  };
  bool moves = false;
  // The body's first input is the step.
  while (value != body.inputs()[carry + 1]) {
    const ir::Node& writer = body.node_of(value);
    if (writer.kind != ir::Node::Kind::call) {
      return std::nullopt;
    }
    const auto update = ir::match<prim::Update>(writer.call);
    const auto scatter = ir::match<prim::Scatter>(writer.call);
    if (update && is_small(update->values)) {
      moves = moves || !update->offset.is_constant();
      value = update->base;
    } else if (scatter && is_small(scatter->values)) {
      moves = true;
      value = scatter->base;
    } else if (const std::optional<bool> inner = has_moving_write(writer, value.result)) {
      moves = moves || *inner;
      value = writer.call.operands[value.result];
    } else {
      return std::nullopt;
    }
  }
  return moves;
}

}  // namespace

bool is_indexed_carry(const ir::Node& loop, std::size_t carry) {
  return has_moving_write(loop, carry).value_or(false);
}

}  // namespace frit::passes::serial
