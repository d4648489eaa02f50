#include "ir/graph/equality.h"

#include <algorithm>

#include "ir/base/hash.h"

namespace frit::ir {

bool identical(const Call<ValueId>& left, const Call<ValueId>& right) {
  const auto same = [](const Argument& one, const Argument& other) {
    return identical(one, other);
  };
  return left.op == right.op && left.operands == right.operands &&
         std::ranges::equal(left.arguments, right.arguments, same);
}

bool identical(const Graph& left, const Graph& right) {
  const auto same = [](const Node& one, const Node& other) {
    return one.kind == other.kind && one.types == other.types && identical(one.call, other.call);
  };
  return left.form() == right.form() && std::ranges::equal(left.nodes(), right.nodes(), same);
}

std::size_t structural_hash(const Call<ValueId>& call) {
  std::size_t hash = hash_of(call.op);
  for (const ValueId operand : call.operands) {
    hash = hash_of(hash, operand.node, operand.result);
  }
  for (const Argument& argument : call.arguments) {
    if (const auto* integer = std::get_if<SymInt>(&argument)) {
      hash = hash_of(hash, *integer);
    } else if (const auto* real = std::get_if<double>(&argument)) {
      hash = hash_of(hash, *real);
    } else if (const auto* shape = std::get_if<Shape>(&argument)) {
      for (const SymInt& size : *shape) {
        hash = hash_of(hash, size);
      }
    } else if (const auto* subgraph = std::get_if<Subgraph>(&argument)) {
      hash = hash_of(hash, subgraph->hash());
    }
  }
  return hash;
}

std::size_t structural_hash(const Graph& graph) {
  std::size_t hash = 0;
  for (const Node& node : graph.nodes()) {
    hash = hash_of(hash, structural_hash(node.call));
  }
  return hash;
}

}  // namespace frit::ir
