#include "passes/lowering/value_buffers.h"

#include "ir/graph/match.h"
#include "ir/sizes/guards.h"
#include "passes/lowering/lower_attention.h"
#include "passes/lowering/lower_custom_call.h"

namespace frit::passes {
namespace {

namespace prim = ir::prim;
using ir::BufferId;
using ir::TensorType;
using ir::ValueId;

/// The layout whose permutation by `order` is the given one.
TensorType unpermuted(const TensorType& layout, const ir::Axes& order) {
  TensorType source = layout;
  for (std::size_t axis = 0; axis < order.size(); ++axis) {
    source.sizes[order[axis]] = layout.sizes[axis];
    source.strides[order[axis]] = layout.strides[axis];
  }
  return source;
}

/// The layout that a value must have, if it cannot take just any.
std::optional<TensorType> fixed_layout(const ir::Graph& graph, ValueId value) {
  TensorType layout = buffer_layout(graph.type_of(value));
  if (const auto update = ir::made_by<prim::Update>(graph, value)) {
    layout.strides = canonical_sizes(update->base_strides);
    return layout;
  }
  const ir::Op op = graph.node_of(value).call.op;
  if (op != nullptr && op->traits.is_row_major) {
    return TensorType::contiguous(layout.dtype, layout.sizes);
  }
  return std::nullopt;
}

bool can_have(const ir::Graph& graph, ValueId value, const TensorType& layout) {
  const auto fixed = fixed_layout(graph, value);
  return !fixed || same_layout(*fixed, layout);
}

}  // namespace

TensorType row_major(const TensorType& type) {
  return TensorType::contiguous(type.dtype, canonical_sizes(type.sizes));
}

bool is_row_major(const TensorType& type) {
  return same_layout(type, TensorType::contiguous(type.dtype, type.sizes));
}

TensorType buffer_layout(const TensorType& type) {
  return {type.dtype, canonical_sizes(type.sizes), canonical_sizes(type.strides)};
}

bool same_layout(const TensorType& left, const TensorType& right) {
  if (left.sizes != right.sizes) {
    return false;
  }
  for (std::size_t axis = 0; axis < left.sizes.size(); ++axis) {
    if (left.sizes[axis] != 1 && !ir::known_equal(left.strides[axis], right.strides[axis])) {
      return false;
    }
  }
  return true;
}

BufferId ValueBuffers::destination_storage(std::size_t output, TensorType layout) {
  const BufferId buffer = context_.new_storage(std::move(layout));
  Storage& storage = context_.storages[buffer];
  storage.is_result = true;
  if (const auto input = boundary_.destinations[output].input) {
    storage.replaces = first_input_ + *input;
  } else {
    storage.place = {ir::Buffer::Kind::destination, output};
  }
  return buffer;
}

std::vector<std::size_t> ValueBuffers::assign_destinations() {
  std::vector<std::size_t> copied;
  for (std::size_t output = 0; output < boundary_.destinations.size(); ++output) {
    ValueId value = graph_.outputs()[output];
    if (const auto input = boundary_.destinations[output].input;
        input && value == graph_.inputs()[*input]) {
      continue;
    }
    TensorType layout = buffer_layout(boundary_.destinations[output].type);
    while (ir::made_by<prim::Reshape>(graph_, value) && is_row_major(layout)) {
      value = graph_.node_of(value).call.operands.front();
      layout = TensorType::contiguous(layout.dtype, canonical_sizes(graph_.type_of(value).sizes));
    }
    // These can write in any layout, and their other readers then share it.
    const auto permute = ir::made_by<prim::Permute>(graph_, value);
    const auto takes_any_layout = [](const ir::Node& node) {
      const prim::Kind kind = ir::kind_of(node.call);
      return is_attention(node) || is_custom_call(node) ||
             ir::role_of(node.call) == prim::Role::elementwise || kind == prim::Kind::update ||
             kind == prim::Kind::scatter;
    };
    if (permute && takes_any_layout(graph_.node_of(permute->input)) &&
        can_have(graph_, permute->input, unpermuted(layout, permute->order))) {
      layout = unpermuted(layout, permute->order);
      value = permute->input;
    }
    const bool is_input = graph_.node_of(value).kind == ir::Node::Kind::placeholder;
    if (is_input || assigned_.contains(value) || !can_have(graph_, value, layout)) {
      copied.push_back(output);
    } else {
      assigned_.emplace(value, destination_storage(output, layout));
    }
  }
  return copied;
}

BufferId ValueBuffers::storage_for(ValueId value, const ir::Axes& order) {
  if (const auto assigned = assigned_.find(value); assigned != assigned_.end()) {
    return assigned->second;
  }
  const TensorType& type = graph_.type_of(value);
  const TensorType dense = TensorType::dense(type.dtype, canonical_sizes(type.sizes), order);
  return context_.new_storage(fixed_layout(graph_, value).value_or(dense));
}

}  // namespace frit::passes
