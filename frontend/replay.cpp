#include "frontend/replay.h"

#include <algorithm>
#include <optional>

#include "frontend/access.h"
#include "frontend/dispatch.h"
#include "frontend/trace.h"
#include "ir/fail.h"

namespace frit::frontend {
namespace {

using ir::SymInt;

SymInt bound(const SymInt& value, std::span<const SymInt> symbols) {
  return ir::substitute(value, [symbols](const ir::Atom& variable) -> std::optional<SymInt> {
    ensure(std::cmp_less(variable.id, symbols.size()), "every symbol of a graph has a value");
    return symbols[variable.id];
  });
}

/// For each node, the last node that reads one of its results.
std::vector<std::size_t> last_uses(const ir::Graph& graph) {
  std::vector<std::size_t> last(graph.nodes().size());
  for (std::size_t index = 0; index < last.size(); ++index) {
    for (const ir::ValueId operand : graph.nodes()[index].call.operands) {
      last[operand.node] = index;
    }
  }
  return last;
}

/// The values that some inputs give to a graph's symbols.
class Binding {
 public:
  Binding(const ir::Graph& graph, std::span<const Tensor> inputs,
          std::span<const std::int64_t> examples)
      : values_(examples.begin(), examples.end()), origins_(examples.size(), Origin::example) {
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      bind(graph.type_of(graph.inputs()[index]).sizes, type_of(inputs[index]).sizes, Origin::size);
    }
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      bind(graph.type_of(graph.inputs()[index]).strides, type_of(inputs[index]).strides,
           Origin::stride);
    }
  }

  [[nodiscard]] const ir::Shape& values() const { return values_; }

  /// Guards on strides are passed over, since replaying infers every layout again.
  [[nodiscard]] bool satisfies(const ir::Guard& guard) const {
    if (mentions_stride(guard.left) || mentions_stride(guard.right)) {
      return true;
    }
    const SymInt left = bound(guard.left, values_);
    const SymInt right = bound(guard.right, values_);
    if (guard.relation == ir::Guard::Relation::at_most) {
      return ir::guard_at_most(left, right);
    }
    return ir::guard_equal(left, right) == (guard.relation == ir::Guard::Relation::equal);
  }

  [[nodiscard]] std::string describe(const ir::Guard& guard) const {
    return fmt::format("{}, but its sides are {} and {}", to_string(guard),
                       ir::example_of(bound(guard.left, values_)),
                       ir::example_of(bound(guard.right, values_)));
  }

 private:
  enum class Origin : std::uint8_t { example, size, stride };

  void bind(const ir::Shape& forms, const ir::Shape& given, Origin origin) {
    for (std::size_t axis = 0; axis < std::min(forms.size(), given.size()); ++axis) {
      const bool is_negated = origin == Origin::stride && forms[axis].as_atom() == nullptr;
      const SymInt form = is_negated ? -forms[axis] : forms[axis];
      const ir::Atom* atom = form.as_atom();
      if (atom != nullptr && atom->is_variable() && origins_.at(atom->id) == Origin::example) {
        values_[atom->id] = is_negated ? -given[axis] : given[axis];
        origins_[atom->id] = origin;
      }
    }
  }

  [[nodiscard]] bool mentions_stride(const SymInt& value) const {
    bool found = false;
    ir::for_each_atom(value, [&](const SymInt& part) {
      const ir::Atom& atom = *part.as_atom();
      found = found || (atom.is_variable() && origins_.at(atom.id) == Origin::stride);
    });
    return found;
  }

  ir::Shape values_;
  std::vector<Origin> origins_;
};

void check_input(const ir::Node& placeholder, const Tensor& input, const Binding& binding) {
  const ir::TensorType& declared = placeholder.types.front();
  ir::TensorType wanted = declared;
  ir::TensorType given = type_of(input);
  for (SymInt& size : wanted.sizes) {
    size = bound(size, binding.values());
  }
  if (wanted.dtype == given.dtype && (given.names.empty() || given.names == wanted.names) &&
      std::ranges::equal(wanted.sizes, given.sizes, ir::guard_equal)) {
    return;
  }
  std::ranges::transform(wanted.sizes, wanted.sizes.begin(), ir::example_of);
  std::ranges::transform(given.sizes, given.sizes.begin(), ir::example_of);
  const bool is_explained = wanted.sizes == declared.sizes || wanted.sizes == given.sizes;
  fail(wanted.dtype == given.dtype ? Error::Kind::shape : Error::Kind::dtype,
       "input '{}' must be {}{}, got {}", placeholder.name, to_string(declared),
       is_explained ? "" : ", here " + to_string(wanted.sizes), to_string(given));
}

/// Files of tensors hold neither names nor plain numbers, so the graph supplies both.
Tensor as_declared(const Tensor& input, const ir::TensorType& declared) {
  if (declared.is_number) {
    return as_number(input);
  }
  return type_of(input).names == declared.names ? input : input.with_names(declared.names);
}

}  // namespace

std::vector<Tensor> replay(const ir::Graph& graph, std::span<const Tensor> inputs,
                           std::span<const SymInt> symbols) {
  ensure(inputs.size() == graph.inputs().size(), "there is an input for each placeholder");
  const std::vector<ir::Node>& nodes = graph.nodes();
  const std::vector<std::size_t> last_use = last_uses(graph);
  std::vector<std::vector<Tensor>> values(nodes.size());
  const auto tensor_of = [&](ir::ValueId value) { return values[value.node].at(value.result); };

  std::size_t next_input = 0;
  for (std::size_t index = 0; index + 1 < nodes.size(); ++index) {
    const ir::Node& node = nodes[index];
    if (node.kind == ir::Node::Kind::placeholder) {
      values[index] = {as_declared(inputs[next_input++], node.types.front())};
      continue;
    }
    ir::Call<Tensor> call = node.call.map(tensor_of);
    convert_sizes(call.arguments, [symbols](const SymInt& size) { return bound(size, symbols); });
    const SourceHook hook([&node] { return node.source; });
    values[index] = dispatch_call(call);
    for (const ir::ValueId operand : node.call.operands) {
      if (last_use[operand.node] == index) {
        values[operand.node].clear();
      }
    }
  }
  return nodes.back().call.map(tensor_of).operands;
}

std::vector<Tensor> run_graph(const ir::Graph& graph, std::span<const Tensor> inputs,
                              std::span<const std::int64_t> examples,
                              std::span<const ir::Guard> guards) {
  if (inputs.size() != graph.inputs().size()) {
    fail(Error::Kind::argument, "the graph takes {} inputs, got {}", graph.inputs().size(),
         inputs.size());
  }
  const Binding binding(graph, inputs, examples);
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    check_input(graph.node_of(graph.inputs()[index]), inputs[index], binding);
  }
  for (const ir::Guard& guard : guards) {
    if (!binding.satisfies(guard)) {
      fail(Error::Kind::shape, "the graph needs {}", binding.describe(guard));
    }
  }
  return replay(graph, inputs, binding.values());
}

}  // namespace frit::frontend
