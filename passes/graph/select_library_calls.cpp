#include "passes/graph/select_library_calls.h"

#include <algorithm>
#include <utility>

#include "ir/graph/nesting.h"
#include "passes/decompositions/fallbacks.h"
#include "passes/graph/freeze.h"
#include "passes/graph/prune_control_flow.h"
#include "passes/graph/recognize_attention.h"
#include "passes/graph/simplify.h"
#include "passes/graph/simplify_control_flow.h"
#include "passes/graph/unread_factors.h"

namespace frit::passes {
namespace {

const LibraryRow* find_row(std::span<const LibraryRow> library, const Candidate& call) {
  const auto row = std::ranges::find_if(library, [&](const LibraryRow& each) {
    return each.kind == ir::kind_of(call.node.call) &&
           (each.supports == nullptr || each.supports(call));
  });
  return row != library.end() ? &*row : nullptr;
}

std::vector<const ir::Node*> find_only_readers(const ir::Graph& graph) {
  std::vector<const ir::Node*> readers(graph.nodes().size());
  std::vector<bool> is_read(readers.size());
  for (const ir::Node& node : graph.nodes()) {
    for (const ir::ValueId operand : node.call.operands) {
      readers[operand.node] = is_read[operand.node] ? nullptr : &node;
      is_read[operand.node] = true;
    }
  }
  return readers;
}

/// To a loop's body, what it captures is as good as frozen: weights that it packs are then hoisted,
/// and so packed once for the whole loop. Tiny matrices and short loops would not gain.
std::vector<bool> inputs_to_pack(const ir::Graph& graph, const ir::Call<ir::ValueId>& call) {
  constexpr std::int64_t fewest_elements = 1024;
  constexpr std::int64_t fewest_iterations = 4;
  const auto parts = ir::ControlParts<ir::ValueId>::of(call);
  const bool is_short = parts.kind == prim::Kind::for_loop && parts.count.is_constant() &&
                        parts.count.constant() < fewest_iterations;
  std::vector<bool> flags(parts.first_captured());
  for (const ir::ValueId operand : parts.captured) {
    flags.push_back(parts.is_loop() && !is_short &&
                    ir::estimate(graph.type_of(operand).numel()) > fewest_elements);
  }
  return flags;
}

ir::Graph select_in_bodies(const ir::Graph& graph, std::span<const LibraryRow> library,
                           const ir::Target& target) {
  const CallRewrite on_call = [&](Builder& builder, const ir::Node& node, const Values& values) {
    const auto select = [&](const ir::Graph& body) {
      return select_library_calls(body, library, target, inputs_to_pack(graph, node.call));
    };
    const ir::Call<Value> call = node.call.map(values);
    const bool has_bodies = ir::role_of(call) == prim::Role::control_flow;
    return builder.emit(has_bodies ? ir::with_graphs(call, select) : call);
  };
  return rewrite(graph, on_call);
}

ir::Graph select_own_calls(ir::Graph graph, std::span<const LibraryRow> library,
                           const ir::Target& target, const std::vector<bool>& is_frozen) {
  if (std::ranges::count(library, prim::Kind::attention, &LibraryRow::kind) > 0) {
    graph = recognize_attention(std::move(graph), target.is_cpu());
  }
  graph = drop_unread_factors(std::move(graph));
  // This ends, because a fallback emits only simpler library calls than its own, or none.
  while (true) {
    const std::vector<std::optional<double>> fixed = find_fixed(graph, is_frozen);
    const std::vector<const ir::Node*> readers = find_only_readers(graph);
    Replacements fallbacks;
    Replacements rewrites;
    for (const ir::Node& node : graph.nodes()) {
      if (!has_fallback(node.call)) {
        continue;
      }
      const Candidate call{graph, node, target, fixed, readers};
      const LibraryRow* row = find_row(library, call);
      if (row == nullptr) {
        fallbacks[&node] = [&node](const Values& values) {
          return emit_fallback(node.call.map(values));
        };
      } else if (row->rewrite != nullptr) {
        (row->decomposes ? fallbacks : rewrites)[&node] = [row, call](const Values& values) {
          return row->rewrite(call, values);
        };
      }
    }
    if (fallbacks.empty()) {
      return rewrites.empty() ? std::move(graph) : simplify(replace_calls(graph, rewrites));
    }
    graph = simplify(replace_calls(graph, fallbacks));
  }
}

}  // namespace

ir::Graph select_library_calls(ir::Graph graph, std::span<const LibraryRow> library,
                               const ir::Target& target, const std::vector<bool>& is_frozen) {
  graph = select_own_calls(std::move(graph), library, target, is_frozen);
  // The bodies come second, so that nothing is selected again once it has been hoisted from them.
  return has_control_flow(graph) ? simplify_control_flow(select_in_bodies(graph, library, target))
                                 : std::move(graph);
}

}  // namespace frit::passes
