#include "passes/lowering/overwrites.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "ir/ops/primitives/primitives.h"
#include "passes/loops/estimates.h"

namespace frit::passes {
namespace {

using ir::ValueId;
using ir::prim::Kind;

/// A position after every node.
constexpr std::uint32_t never = UINT32_MAX;

bool has_buffer(const ir::Graph& graph, const Materialization& reasons, std::uint32_t node) {
  return graph.nodes()[node].kind == ir::Node::Kind::placeholder || !reasons[node].empty();
}

/// For each node that has a buffer which may be written, the last update of which it is the base.
std::vector<std::uint32_t> last_updates(const ir::Graph& graph, const ir::Boundary& boundary,
                                        const Materialization& reasons) {
  std::vector<std::uint32_t> updates(reasons.size(), never);
  std::vector<bool> is_writable(reasons.size());
  for (const ir::Destination& destination : boundary.destinations) {
    if (destination.input) {
      is_writable[graph.inputs()[*destination.input].node] = true;
    }
  }
  for (std::uint32_t node = 0; node < reasons.size(); ++node) {
    const ir::Call<ValueId>& call = graph.nodes()[node].call;
    is_writable[node] = is_writable[node] || !reasons[node].empty();
    if (ir::kind_of(call) == Kind::update || ir::kind_of(call) == Kind::scatter) {
      const ValueId base = rearranged_source(graph, reasons, call.operands.front());
      updates[base.node] = is_writable[base.node] ? node : never;
    }
  }
  return updates;
}

}  // namespace

ValueId rearranged_source(const ir::Graph& graph, const Materialization& reasons, ValueId value) {
  while (reasons[value.node].empty()) {
    const ir::Call<ValueId>& call = graph.node_of(value).call;
    if (ir::kind_of(call) != Kind::reshape && ir::kind_of(call) != Kind::permute) {
      break;
    }
    value = call.operands.front();
  }
  return value;
}

std::vector<bool> find_overwrites(const ir::Graph& graph, const ir::Boundary& boundary,
                                  Materialization& reasons) {
  // For each node, the first update after which it could no longer be read.
  std::vector<std::uint32_t> expiry = last_updates(graph, boundary, reasons);
  std::vector<bool> overwrites(reasons.size());
  for (const std::uint32_t update : expiry) {
    if (update != never) {
      overwrites[update] = true;
    }
  }
  const auto elements = [&](ValueId value) { return typical(graph.type_of(value).numel()); };
  std::vector<std::pair<std::uint32_t, std::uint32_t>> saved;
  for (std::uint32_t node = 0; node < reasons.size(); ++node) {
    for (const ValueId operand : graph.nodes()[node].call.operands) {
      if (const std::uint32_t update = expiry[operand.node]; update < node) {
        if (operand.node < update && 2 * elements(operand) <= elements({update})) {
          saved.emplace_back(operand.node, update);
        } else {
          overwrites[update] = false;
        }
        expiry[operand.node] = never;
      }
      if (!has_buffer(graph, reasons, node)) {
        expiry[node] = std::min(expiry[node], expiry[operand.node]);
      }
    }
  }
  for (const auto& [node, update] : saved) {
    if (overwrites[update] && !has_buffer(graph, reasons, node)) {
      reasons[node] = stored::outlives_source;
    }
  }
  return overwrites;
}

}  // namespace frit::passes
