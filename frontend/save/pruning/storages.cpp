#include "frontend/save/pruning/storages.h"

#include <algorithm>
#include <span>

#include "frontend/trace/subgraph.h"
#include "ir/graph/bound_sizes.h"

namespace frit::frontend::pruning {

using ir::Node;
using ir::ValueId;

Storages::Storages(const ModelFile& model)
    : bases_(model.saved.graph), storages_(model.saved.graph) {
  const ir::Graph& graph = model.saved.graph;
  for (std::uint32_t index = 0; index + 1 < graph.nodes().size(); ++index) {
    const Node& node = graph.nodes()[index];
    const std::vector<ValueId>& operands = node.call.operands;
    const bool is_call = node.kind == Node::Kind::call;
    const bool is_weight = weight_of(model, {index}) != nullptr;
    is_closed_.push_back(
        is_weight || (is_call && !has_symbolic_argument(node) && !ir::symbol_bound_by(node) &&
                      std::ranges::all_of(operands, [&](ValueId v) { return is_closed(v.node); })));
    // What was a copy in the trace may be a view in a call with other strides or sizes.
    const bool may_alias =
        node.is_view || (is_call && node.call.op->traits.may_copy && !is_closed(index));
    for (ValueId value{index, 0}; value.result < node.types.size(); ++value.result) {
      bases_[value] = may_alias ? bases_[operands.front()] : value;
      storages_[value].base = value;
    }
    if (is_weight) {
      storages_[{index}].weights = {{index}};
    }
    if (is_write(node)) {
      storages_[bases_[operands.front()]].last_write = index;
    }
  }
  for (const ValueId output : graph.outputs()) {
    ++storages_[bases_[output]].times_returned;
  }
  join_overlapping_weights(model);
  for (std::uint32_t index = 0; index < graph.nodes().size(); ++index) {
    for (ValueId value{index, 0}; value.result < graph.nodes()[index].types.size();
         ++value.result) {
      bases_[value] = storages_[bases_[value]].base;
    }
  }
}

/// Merges the storages of weights that overlap. A merged storage takes the base of the one it
/// joins.
void Storages::join_overlapping_weights(const ModelFile& model) {
  struct Span {
    const std::byte* begin;
    const std::byte* end;
    Storage* storage;
  };
  std::vector<Span> spans;
  for (const ValueId input : model.saved.graph.inputs()) {
    if (const runtime::Array* weight = weight_of(model, input); weight && weight->numel() > 0) {
      const runtime::ByteRange range = byte_range(*weight);
      spans.push_back({weight->data + range.begin, weight->data + range.end, &storages_[input]});
    }
  }
  std::ranges::stable_sort(spans, {}, &Span::begin);
  for (auto first = spans.begin(); first != spans.end();) {
    std::uint32_t last_write = 0;
    auto last = first;
    for (const std::byte* end = first->end; last != spans.end() && last->begin < end; ++last) {
      end = std::max(end, last->end);
      last_write = std::max(last_write, last->storage->last_write);
    }
    Storage& joined = *first->storage;
    joined.last_write = last_write;
    for (const Span& span : std::span(first + 1, last_write > 0 ? last : first + 1)) {
      joined.weights.push_back(std::exchange(span.storage->base, joined.base));
      joined.times_returned += span.storage->times_returned;
    }
    first = last;
  }
}

const runtime::Array* weight_of(const ModelFile& model, ValueId value) {
  const ir::Graph& graph = model.saved.graph;
  if (graph.node_of(value).kind != Node::Kind::placeholder) {
    return nullptr;
  }
  const std::optional<runtime::Array>& weight = model.weights[input_position(graph, value.node)];
  return weight ? &*weight : nullptr;
}

bool has_symbolic_argument(const Node& node) {
  return std::ranges::any_of(node.call.arguments, [](const ir::Argument& argument) {
    const auto* size = std::get_if<ir::SymInt>(&argument);
    const auto* sizes = std::get_if<ir::Shape>(&argument);
    // A graph may have symbols of its own.
    return std::holds_alternative<ir::Subgraph>(argument) ||
           (size != nullptr && !size->is_constant()) ||
           (sizes != nullptr && !std::ranges::all_of(*sizes, &ir::SymInt::is_constant));
  });
}

}  // namespace frit::frontend::pruning
