#include "frontend/save/pruning/rewriter.h"

#include <algorithm>

#include "frontend/save/pruning/storages.h"
#include "frontend/trace/subgraph.h"
#include "ir/types/layout.h"

namespace frit::frontend::pruning {

using ir::Interface;
using ir::ValueId;

Rewriter::Rewriter(const ModelFile& old)
    : old_(old), old_graph_(old.saved.graph), positions_(old.weights.size()) {
  for (const Interface::Input& input : old.saved.interface->inputs) {
    names_.insert(input.name);
  }
}

ModelFile Rewriter::rewrite(const ModelFile& old, const Visit& visit) {
  const ir::Graph& graph = old.saved.graph;
  Rewriter rewriter(old);
  const auto on_input = [&](const ir::Node& node, std::size_t /*position*/) {
    const Results results = visit(rewriter, graph.position_of(node));
    return results.empty() ? ValueId() : results.front();
  };
  const auto on_call = [&](const ir::Node& node, const ir::Values<ValueId>& values) {
    rewriter.values_ = &values;
    return visit(rewriter, graph.position_of(node));
  };
  rewriter.graph_.add_output(ir::interpret<ValueId>(graph, on_input, on_call));
  return std::move(rewriter).finish();
}

Rewriter::Results Rewriter::copy(std::uint32_t node) {
  const ir::Node& old = old_graph_.nodes()[node];
  if (old.kind == ir::Node::Kind::call) {
    return graph_.add_copy(old, *this);
  }
  const std::size_t position = input_position(old_graph_, node);
  positions_[position] = weights_.size();
  weights_.push_back(old_.weights[position]);
  return {graph_.add_placeholder(old.name, old.types.front())};
}

Rewriter::Results Rewriter::copy(std::uint32_t node, ir::Call<ValueId> call) {
  return graph_.add_call(std::move(call), old_graph_.nodes()[node].source);
}

ValueId Rewriter::add_weight(runtime::Array array, ValueId origin, const std::string& op) {
  const auto parent =
      std::ranges::find(old_.saved.interface->inputs, input_position(old_graph_, origin.node),
                        &Interface::Input::placeholder);
  const std::string stem = fmt::format("{}.{}", parent->name, op);
  std::string name = stem;
  for (std::size_t number = new_inputs_.size(); !names_.insert(name).second; ++number) {
    name = fmt::format("{}_{}", stem, number);
  }
  new_inputs_.push_back({.name = name, .placeholder = weights_.size()});
  const ValueId placeholder = graph_.add_placeholder(std::move(name), array.type());
  weights_.emplace_back(std::move(array));
  return placeholder;
}

ValueId Rewriter::add_zeros_like(const ir::TensorType& type) {
  const ir::Axes order = ir::stride_order(type);
  const ValueId zeros = graph_.add_call(
      ir::make_call<ValueId>("zeros", ir::permuted(type, order).sizes, type.dtype))[0];
  if (std::ranges::is_sorted(order)) {
    return zeros;
  }
  return graph_.add_call(
      ir::make_call<ValueId>("permute", zeros, ir::inverse_permutation(order)))[0];
}

ValueId Rewriter::add_clone(ValueId value) {
  return graph_.add_call(ir::make_call<ValueId>("clone", value))[0];
}

ModelFile Rewriter::finish() && {
  const ir::SavedGraph& saved = old_.saved;
  const auto interface = std::make_shared<Interface>(*saved.interface);
  std::erase_if(interface->inputs, [this](const Interface::Input& input) {
    return input.placeholder && !positions_[*input.placeholder];
  });
  for (Interface::Input& input : interface->inputs) {
    input.placeholder = input.placeholder ? positions_[*input.placeholder] : std::nullopt;
  }
  std::ranges::move(new_inputs_, std::back_inserter(interface->inputs));
  return {{std::move(graph_), saved.symbols, saved.guards, saved.exact_layouts, interface},
          std::move(weights_)};
}

}  // namespace frit::frontend::pruning
