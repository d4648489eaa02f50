#include "ir/graph/graph.h"

#include <algorithm>

namespace frit::ir {
namespace {

/// The type as a graph of this form stores it.
TensorType stored(TensorType type, Graph::Form form) {
  std::ranges::transform(type.sizes, type.sizes.begin(), canonical);
  if (form == Graph::Form::functional) {
    TensorType value = TensorType::contiguous(type.dtype, std::move(type.sizes));
    value.is_number = type.is_number;
    return value;
  }
  std::ranges::transform(type.strides, type.strides.begin(), canonical);
  type.offset = canonical(type.offset);
  return type;
}

void ensure_defined(const std::vector<Node>& nodes, const std::vector<ValueId>& values) {
  for (const ValueId value : values) {
    ensure(value.node < nodes.size() && value.result < nodes[value.node].types.size(),
           "a value is defined before it is used");
  }
}

}  // namespace

ValueId Graph::add_placeholder(std::string name, TensorType type) {
  const ValueId value{static_cast<std::uint32_t>(nodes_.size()), 0};
  nodes_.push_back({.kind = Node::Kind::placeholder,
                    .types = {stored(std::move(type), form_)},
                    .name = std::move(name)});
  inputs_.push_back(value);
  return value;
}

std::vector<ValueId> Graph::add_call(Call<ValueId> call, std::string source) {
  ensure_defined(nodes_, call.operands);
  Results results = infer(call.map([this](ValueId value) { return type_of(value); }));

  const auto node = static_cast<std::uint32_t>(nodes_.size());
  std::vector<ValueId> values;
  for (TensorType& type : results.types) {
    type = stored(std::move(type), form_);
    values.push_back({node, static_cast<std::uint32_t>(values.size())});
  }
  nodes_.push_back({.kind = Node::Kind::call,
                    .call = std::move(call),
                    .types = std::move(results.types),
                    .is_view = results.are_views && form_ == Form::traced,
                    .source = std::move(source)});
  return values;
}

void Graph::add_output(std::vector<ValueId> values) {
  ensure_defined(nodes_, values);
  nodes_.push_back({.kind = Node::Kind::output, .call = {.operands = std::move(values)}});
}

}  // namespace frit::ir
