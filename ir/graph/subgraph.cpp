#include "ir/ops/subgraph.h"

#include <algorithm>

#include "ir/graph/equality.h"

namespace frit::ir {
namespace {

std::vector<TensorType> types_in(const Graph& graph, const std::vector<ValueId>& values) {
  std::vector<TensorType> types;
  types.reserve(values.size());
  for (const ValueId value : values) {
    types.push_back(graph.type_of(value));
  }
  return types;
}

}  // namespace

Subgraph::Subgraph(std::shared_ptr<const Graph> graph)
    : graph_(std::move(graph)), hash_(structural_hash(*graph_)) {
  ensure(!graph_->nodes().empty() && graph_->nodes().back().kind == Node::Kind::output,
         "a graph has an output node");
  for (const Node& node : graph_->nodes()) {
    may_raise_ = may_raise_ || node.call.may_raise();
    for (const Subgraph* inner : node.call.subgraphs()) {
      depth_ = std::max(depth_, inner->depth_ + 1);
    }
  }
  if (depth_ > max_depth) {
    fail(Error::Kind::resource, "graphs are nested more than {} deep", max_depth);
  }
}

std::vector<TensorType> Subgraph::input_types() const {
  return types_in(*graph_, graph_->inputs());
}

std::vector<TensorType> Subgraph::output_types() const {
  return types_in(*graph_, graph_->outputs());
}

bool Subgraph::operator==(const Subgraph& other) const {
  return graph_ == other.graph_ || (hash_ == other.hash_ && identical(*graph_, *other.graph_));
}

}  // namespace frit::ir
