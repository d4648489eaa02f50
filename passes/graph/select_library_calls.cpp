#include "passes/graph/select_library_calls.h"

#include <algorithm>
#include <utility>

#include "passes/decompositions/fallbacks.h"
#include "passes/graph/freeze.h"
#include "passes/graph/recognize_attention.h"
#include "passes/graph/simplify.h"

namespace frit::passes {
namespace {

const LibraryRow* find_row(std::span<const LibraryRow> library, const Candidate& call) {
  const auto row = std::ranges::find_if(library, [&](const LibraryRow& each) {
    return each.kind == ir::kind_of(call.node.call) &&
           (each.supports == nullptr || each.supports(call));
  });
  return row != library.end() ? &*row : nullptr;
}

}  // namespace

ir::Graph select_library_calls(ir::Graph graph, std::span<const LibraryRow> library,
                               const ir::Target& target, const std::vector<bool>& is_frozen) {
  if (std::ranges::count(library, prim::Kind::attention, &LibraryRow::kind) > 0) {
    graph = recognize_attention(std::move(graph));
  }
  // This ends, because a fallback emits only simpler library calls than its own, or none.
  while (true) {
    const std::vector<std::optional<double>> fixed = find_fixed(graph, is_frozen);
    Replacements fallbacks;
    Replacements rewrites;
    for (const ir::Node& node : graph.nodes()) {
      if (!has_fallback(node.call)) {
        continue;
      }
      const Candidate call{graph, node, target, fixed};
      const LibraryRow* row = find_row(library, call);
      if (row == nullptr) {
        fallbacks[&node] = [&node](const Values& values) {
          return emit_fallback(node.call.map(values));
        };
      } else if (row->rewrite != nullptr) {
        rewrites[&node] = [row, call](const Values& values) { return row->rewrite(call, values); };
      }
    }
    if (fallbacks.empty()) {
      return rewrites.empty() ? std::move(graph) : simplify(replace_calls(graph, rewrites));
    }
    graph = simplify(replace_calls(graph, fallbacks));
  }
}

}  // namespace frit::passes
