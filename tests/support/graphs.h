#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph/graph.h"

namespace frit::testing {

/// Writes a graph by hand.
struct GraphWriter {
  ir::Graph graph;

  explicit GraphWriter(ir::Graph::Form form) : graph(form) {}

  ir::ValueId input_of(const ir::TensorType& type) { return graph.add_placeholder("x", type); }
  ir::ValueId input(ir::Shape sizes, DType dtype = DType::f32) {
    return input_of(ir::TensorType::contiguous(dtype, std::move(sizes)));
  }

  std::vector<ir::ValueId> many(std::string_view op, const auto&... given) {
    return graph.add_call(ir::make_call<ir::ValueId>(op, given...));
  }
  ir::ValueId operator()(std::string_view op, const auto&... given) {
    return many(op, given...).at(0);
  }

  const ir::Graph& finish(std::vector<ir::ValueId> outputs) {
    graph.add_output(std::move(outputs));
    return graph;
  }
};

/// The ops in order, such as "prim.constant prim.add".
inline std::string ops_of(const ir::Graph& graph) {
  std::string names;
  for (const ir::Node& node : graph.nodes()) {
    if (node.kind == ir::Node::Kind::call) {
      names += (names.empty() ? "" : " ") + node.call.op->name;
    }
  }
  return names;
}

/// Whether the guards recorded so far hold for these values of the symbols.
inline bool serves(const ir::SymbolScope& scope, const std::vector<std::int64_t>& symbols) {
  return std::ranges::all_of(scope.guards(),
                             [&](const auto& guard) { return guard.holds(symbols); });
}

}  // namespace frit::testing
