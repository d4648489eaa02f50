#include "ir/graph/bound_sizes.h"

#include <algorithm>

#include "ir/ops/primitives/primitives.h"
#include "ir/sizes/bound_symbols.h"

namespace frit::ir {

std::optional<int> symbol_bound_by(const Node& node) {
  static const Op bind_size = op_named("bind_size");
  if (node.call.op != bind_size && kind_of(node.call) != prim::Kind::bind_size) {
    return std::nullopt;
  }
  return static_cast<int>(node.call.get<std::int64_t>(1));
}

bool binds_sizes(const Node& node) {
  return symbol_bound_by(node) || std::ranges::any_of(node.call.subgraphs(), [](const auto* inner) {
           return std::ranges::any_of(inner->graph().nodes(), binds_sizes);
         });
}

std::vector<int> bound_symbols_of(const Graph& graph) {
  std::vector<int> symbols;
  for (const Node& node : graph.nodes()) {
    if (const std::optional<int> symbol = symbol_bound_by(node)) {
      symbols.push_back(*symbol);
    }
    for (const Subgraph* inner : node.call.subgraphs()) {
      std::ranges::copy(bound_symbols_of(inner->graph()), std::back_inserter(symbols));
    }
  }
  std::ranges::sort(symbols);
  symbols.erase(std::ranges::unique(symbols).begin(), symbols.end());
  return symbols;
}

std::optional<int> last_needed(const Node& node, std::span<const int> bound) {
  Shape forms;
  std::optional<int> last;
  for (const TensorType& type : node.types) {
    forms = joined(std::move(forms), type.sizes);
  }
  for (const Argument& argument : node.call.arguments) {
    if (const auto* integer = std::get_if<SymInt>(&argument)) {
      forms.push_back(*integer);
    } else if (const auto* integers = std::get_if<Shape>(&argument)) {
      forms = joined(std::move(forms), *integers);
    } else if (const auto* subgraph = std::get_if<Subgraph>(&argument)) {
      for (const Node& inner : subgraph->graph().nodes()) {
        last = std::max(last, last_needed(inner, bound));
      }
    }
  }
  return std::max(last, last_needed(canonical_sizes(std::move(forms)), bound));
}

}  // namespace frit::ir
