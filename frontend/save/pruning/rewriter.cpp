#include "frontend/save/pruning/rewriter.h"

#include <algorithm>

#include "frontend/save/pruning/storages.h"
#include "ir/types/layout.h"

namespace frit::frontend::pruning {

using ir::Interface;
using ir::ValueId;

Rewriter::Rewriter(const ModelFile& old)
    : old_(old), old_graph_(old.saved.graph), values_(old_graph_), positions_(old.weights.size()) {
  for (const Interface::Input& input : old.saved.interface->inputs) {
    names_.insert(input.name);
  }
}

void Rewriter::copy(std::uint32_t node) {
  const ir::Node& old = old_graph_.nodes()[node];
  if (old.kind == ir::Node::Kind::call) {
    copy(node, old.call.map([this](ValueId operand) { return values_[operand]; }));
    return;
  }
  const std::size_t position = input_position(old_graph_, {node});
  positions_[position] = weights_.size();
  weights_.push_back(old_.weights[position]);
  values_[{node}] = graph_.add_placeholder(old.name, old.types.front());
}

void Rewriter::copy(std::uint32_t node, ir::Call<ValueId> call) {
  for (const ValueId result : graph_.add_call(std::move(call), old_graph_.nodes()[node].source)) {
    values_[{node, result.result}] = result;
  }
}

ValueId Rewriter::add_weight(runtime::Array array, ValueId origin, const std::string& op) {
  const auto parent =
      std::ranges::find(old_.saved.interface->inputs, input_position(old_graph_, origin),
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
  const ir::Node& output = old_graph_.nodes().back();
  graph_.add_output(output.call.map([this](ValueId result) { return values_[result]; }).operands);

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
