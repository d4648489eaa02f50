#include "ir/graph/verify.h"

#include <algorithm>

#include "ir/base/dtypes.h"

namespace frit::ir {
namespace {

/// Whether the primitive is defined on operands of this dtype.
bool takes(Primitive primitive, DType dtype) {
  using enum Primitive;
  if (primitive == cast || primitive == bitcast || primitive == select) {
    return true;
  }
  if (is_half(dtype)) {
    return false;
  }
  if (is_transcendental(primitive) || (primitive >= fma && primitive <= copysign)) {
    return category_of(dtype) >= Category::floating;
  }
  if (primitive >= bit_and && primitive <= shift_right) {
    return category_of(dtype) <= Category::integer;
  }
  return true;
}

// Each of these gives the rule that is broken, or null.

const char* fault_in_type(const TensorType& type) {
  if (type.strides.size() != type.sizes.size()) {
    return "there is a stride for every axis";
  }
  if (std::ranges::any_of(type.sizes, [](const SymInt& size) { return size.bounds().high < 0; })) {
    return "no size is negative";
  }
  return type.is_number && type.rank() != 0 ? "a number has rank 0" : nullptr;
}

const char* fault_in_call(const Graph& graph, const Node& node) {
  const OpInfo& op = *node.call.op;
  if (node.call.arguments.size() != op.parameters.size()) {
    return "there is an argument for every parameter";
  }
  if (op.traits.writes && graph.form() == Graph::Form::functional) {
    return "nothing writes in a functional graph";
  }
  if (node.is_view && node.call.operands.empty()) {
    return "a view has a base";
  }
  if (op.traits.primitive) {
    const DType dtype = graph.type_of(node.call.operands.back()).dtype;
    if (!takes(*op.traits.primitive, dtype)) {
      return "a primitive is defined on its operands' dtype";
    }
    if (op.traits.primitive == Primitive::bitcast &&
        size_of(dtype) != size_of(node.types.front().dtype)) {
      return "a bitcast keeps the width";
    }
  }
  return nullptr;
}

const char* fault_in_node(const Graph& graph, const Node& node) {
  if ((node.kind == Node::Kind::output) != (&node == &graph.nodes().back())) {
    return "the last node is the only output node";
  }
  for (const TensorType& type : node.types) {
    if (const char* fault = fault_in_type(type)) {
      return fault;
    }
  }
  return node.kind == Node::Kind::call ? fault_in_call(graph, node) : nullptr;
}

}  // namespace

void verify(const Graph& graph) {
  ensure(!graph.nodes().empty(), "a graph has an output node");
  for (std::size_t index = 0; index < graph.nodes().size(); ++index) {
    const Node& node = graph.nodes()[index];
    if (const char* fault = fault_in_node(graph, node)) {
      fail(Error::Kind::internal, "internal error: expected that {}, at node {} ({})", fault, index,
           node.kind == Node::Kind::call ? node.call.op->name : node.name);
    }
    for (const Subgraph* subgraph : node.call.subgraphs()) {
      verify(subgraph->graph());
    }
  }
}

}  // namespace frit::ir
