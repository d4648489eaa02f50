#include "passes/rolling/offsets.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>
#include <utility>

#include "ir/base/dtypes.h"
#include "ir/graph/interpret.h"
#include "ir/graph/nesting.h"
#include "ir/sizes/loop_index.h"

namespace frit::passes {
namespace {

using ir::Atom;
using ir::Node;
using ir::SymInt;
using ir::ValueId;

/// Arithmetic on offsets up to this size cannot overflow.
constexpr std::int64_t largest_offset = std::int64_t{1} << 40;

bool is_offset(std::int64_t value) {
  return value > -largest_offset && value < largest_offset;
}

/// The value of a floating constant, if a cast of that integer gives the same.
std::optional<std::int64_t> whole_value_of(const Node& node) {
  static const ir::Op number = ir::op_named("number");
  const bool is_constant =
      ir::kind_of(node.call) == ir::prim::Kind::constant || node.call.op == number;
  const auto* real = is_constant ? std::get_if<double>(&node.call.arguments.front()) : nullptr;
  const bool is_whole = real != nullptr && ir::is_floating(node.types.front().dtype) &&
                        std::abs(*real) < largest_offset && std::trunc(*real) == *real &&
                        (*real != 0 || !std::signbit(*real));
  return is_whole ? std::optional(static_cast<std::int64_t>(*real)) : std::nullopt;
}

/// Visits a node in the same order as `Advancer` does.
class Describer {
 public:
  explicit Describer(Description& into) : into_(into) {}

  void add_call(const Node& node) {
    note(std::bit_cast<std::intptr_t>(node.call.op));
    const std::optional<std::int64_t> whole = whole_value_of(node);
    if (whole) {
      into_.offsets.push_back(*whole);
    }
    note(whole.has_value());
    for (const ir::Argument& argument : std::span(node.call.arguments).subspan(whole ? 1 : 0)) {
      note(argument.index());
      std::visit([this](const auto& value) { add(value); }, argument);
    }
  }

  void add_kind(const ir::TensorType& type) {
    note(type.dtype);
    note(type.is_number);
    note(type.rank());
  }

  void add(const ir::Shape& integers) {
    note(integers.size());
    for (const SymInt& integer : integers) {
      add(integer);
    }
  }

 private:
  void note(auto value) { into_.pattern.push_back(static_cast<std::int64_t>(value)); }

  void add(ir::None /*none*/) {}
  void add(ir::OperandRange range) { note(range.count); }
  void add(bool flag) { note(flag); }
  void add(DType dtype) { note(dtype); }
  void add(double real) { note(std::bit_cast<std::int64_t>(real)); }

  void add(const std::string& text) {
    note(text.size());
    into_.pattern.insert(into_.pattern.end(), text.begin(), text.end());
  }

  void add(const SymInt& integer) {
    if (is_offset(integer.constant())) {
      into_.offsets.push_back(integer.constant());
    }
    note(is_offset(integer.constant()) ? 0 : integer.constant());
    note(integer.terms().size());
    for (const ir::Term& term : integer.terms()) {
      note(term.coefficient);
      note(term.factors.size());
      for (const auto& factor : term.factors) {
        note(factor->kind);
        note(factor->id);
        add(factor->left);
        add(factor->right);
      }
    }
  }

  void add(const ir::Subgraph& subgraph) {
    note(subgraph.graph().nodes().size());
    for (const Node& node : subgraph.graph().nodes()) {
      note(node.kind);
      if (node.kind == Node::Kind::placeholder) {
        add_kind(node.types.front());
        add(node.types.front().sizes);
      } else if (node.kind == Node::Kind::call) {
        add_call(node);
      }
      note(node.call.operands.size());
      for (const ValueId operand : node.call.operands) {
        note(operand.node);
        note(operand.result);
      }
    }
  }

  Description& into_;
};

/// Rebuilds a call with each of its offsets moved by a multiple of the index.
class Advancer {
 public:
  Advancer(std::vector<std::int64_t> steps, SymInt index)
      : steps_(std::move(steps)), index_(std::move(index)) {}

  ir::Call<ValueId> call_of(const Node& node) {
    ir::Call<ValueId> call = node.call;
    const std::optional<std::int64_t> whole = whole_value_of(node);
    if (const SymInt value = whole ? moved(*whole) : 0; !value.is_constant()) {
      call.arguments.front() = value;
    }
    for (ir::Argument& argument : std::span(call.arguments).subspan(whole ? 1 : 0)) {
      if (auto* integer = std::get_if<SymInt>(&argument)) {
        *integer = moved(*integer);
      } else if (auto* integers = std::get_if<ir::Shape>(&argument)) {
        *integers = moved(*integers);
      } else if (auto* subgraph = std::get_if<ir::Subgraph>(&argument)) {
        *subgraph = ir::as_subgraph(moved(subgraph->graph()));
      }
    }
    return call;
  }

 private:
  SymInt moved(const SymInt& integer) {
    SymInt total = integer.constant();
    if (is_offset(integer.constant())) {
      total = total + (index_ * steps_.at(next_++));
    }
    for (const ir::Term& term : integer.terms()) {
      SymInt product = term.coefficient;
      for (const auto& factor : term.factors) {
        product = product * moved(*factor);
      }
      total = total + product;
    }
    return total;
  }

  SymInt moved(const Atom& atom) {
    const SymInt left = moved(atom.left);
    const SymInt right = moved(atom.right);
    switch (atom.kind) {
      case Atom::Kind::quotient:
        return ir::floor_div(left, right);
      case Atom::Kind::min:
        return ir::min(left, right);
      case Atom::Kind::max:
        return ir::max(left, right);
      default:
        return ir::is_loop_index(atom) ? ir::loop_index(atom.id, left)
                                       : SymInt::symbol(atom.id, atom.bounds.low < 0);
    }
  }

  ir::Shape moved(ir::Shape integers) {
    for (SymInt& integer : integers) {
      integer = moved(integer);
    }
    return integers;
  }

  ir::Graph moved(const ir::Graph& graph) {
    ir::Graph result(graph.form());
    const auto on_input = [&](const Node& node, std::size_t /*position*/) {
      ir::TensorType type = node.types.front();
      type.sizes = moved(type.sizes);
      return result.add_placeholder(node.name, std::move(type));
    };
    const auto on_call = [&](const Node& node, const ir::Values<ValueId>& values) {
      std::vector<ValueId> made = result.add_call(call_of(node).map(values), node.source);
      // A number takes its dtype from its value, which may have become an integer.
      if (const DType dtype = node.types.front().dtype; result.type_of(made[0]).dtype != dtype) {
        made = result.add_call(ir::call_of(ir::prim::Cast{made[0], dtype}), node.source);
        made = result.add_call(ir::make_call<ValueId>("as_number", made[0]), node.source);
      }
      return made;
    };
    result.add_output(ir::interpret<ValueId>(graph, on_input, on_call));
    return result;
  }

  std::vector<std::int64_t> steps_;
  std::size_t next_ = 0;
  SymInt index_;
};

}  // namespace

void describe(const ir::Graph& graph, const Node& node, Description& into) {
  Describer describer(into);
  describer.add_call(node);
  for (const ValueId operand : node.call.operands) {
    describer.add_kind(graph.type_of(operand));
  }
  for (const ir::TensorType& type : node.types) {
    describer.add(type.sizes);
  }
}

ir::Call<ValueId> advanced(const ir::Graph& graph, const Node& node, const Node& next,
                           const SymInt& index) {
  Description before;
  Description after;
  describe(graph, node, before);
  describe(graph, next, after);
  if (before.offsets == after.offsets) {
    return node.call;
  }
  std::ranges::transform(after.offsets, before.offsets, after.offsets.begin(), std::minus());
  return Advancer(std::move(after.offsets), index).call_of(node);
}

}  // namespace frit::passes
