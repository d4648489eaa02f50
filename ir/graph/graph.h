#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "ir/ops/call.h"
#include "ir/types/tensor_type.h"

namespace frit::ir {

/// One result of one node.
struct ValueId {
  std::uint32_t node = 0;
  std::uint32_t result = 0;
  auto operator<=>(const ValueId&) const = default;
};

struct Node {
  enum class Kind : std::uint8_t { placeholder, call, output };
  Kind kind = Kind::call;
  /// For the output node, only the operands are set.
  Call<ValueId> call;
  std::vector<TensorType> types;
  /// Whether the results share the storage of the first operand.
  bool is_view = false;
  /// A placeholder's name. It is the user's text.
  std::string name;
  /// The line of the user's program that made this node, if known. It is the user's text.
  std::string source;
};

/// Nodes in the order in which they run, ending with one output node. Inputs are numbered in the
/// order of their placeholders, which may stand anywhere before their first use.
class Graph {
 public:
  enum class Form : std::uint8_t {
    /// As the user wrote it: types have eager's strides, and nodes may alias and write.
    traced,
    /// Pure values: every type is contiguous, and no node aliases or writes.
    functional,
  };

  explicit Graph(Form form = Form::traced) : form_(form) {}

  ValueId add_placeholder(std::string name, TensorType type);
  /// Infers the result types, and raises what eager would.
  std::vector<ValueId> add_call(Call<ValueId> call, std::string source = {});
  /// A call of another graph, with its operands passed through `moved`.
  template <class Move>
  std::vector<ValueId> add_copy(const Node& node, const Move& moved) {
    return add_call(node.call.map(moved), node.source);
  }
  void add_output(std::vector<ValueId> values);
  void set_name(std::size_t node, std::string name) { nodes_[node].name = std::move(name); }
  void set_source(std::size_t node, std::string source) { nodes_[node].source = std::move(source); }

  [[nodiscard]] Form form() const { return form_; }
  [[nodiscard]] const std::vector<Node>& nodes() const { return nodes_; }
  [[nodiscard]] const std::vector<ValueId>& inputs() const { return inputs_; }
  [[nodiscard]] const std::vector<ValueId>& outputs() const { return nodes_.back().call.operands; }
  [[nodiscard]] std::size_t position_of(const Node& node) const { return &node - nodes_.data(); }
  [[nodiscard]] const Node& node_of(ValueId value) const { return nodes_[value.node]; }
  [[nodiscard]] const TensorType& type_of(ValueId value) const {
    return node_of(value).types[value.result];
  }

 private:
  Form form_;
  std::vector<Node> nodes_;
  std::vector<ValueId> inputs_;
};

}  // namespace frit::ir

template <>
struct std::hash<frit::ir::ValueId> {
  std::size_t operator()(frit::ir::ValueId value) const noexcept {
    return value.node + (std::size_t{value.result} << 32U);
  }
};
