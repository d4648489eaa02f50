#include "frontend/trace/subgraph.h"

#include <algorithm>
#include <map>

#include "passes/graph/storages.h"

namespace frit::frontend {
namespace {

using ir::Node;
using ir::ValueId;

/// A write returns its destination, so the result of a write that is left out stands for that.
ValueId destination_of(const ir::Graph& graph, ValueId value, const std::vector<bool>& kept) {
  while (!kept[value.node] && is_write(graph.node_of(value))) {
    value = graph.node_of(value).call.operands.front();
  }
  return value;
}

std::set<ValueId> written_between(const ir::Graph& graph, const ir::ValueMap<ValueId>& bases,
                                  std::size_t first, std::size_t last) {
  std::set<ValueId> written;
  for (const Node& node : std::span(graph.nodes()).subspan(first, last - first)) {
    if (is_write(node)) {
      written.insert(bases[node.call.operands.front()]);
    }
  }
  return written;
}

}  // namespace

GraphScope::GraphScope(std::span<const ir::SavedSymbol> symbols, std::span<const ir::Guard> guards,
                       bool is_exact) {
  for (const ir::SavedSymbol& symbol : symbols) {
    make_symbol(symbol.example, symbol.may_be_negative);
  }
  for (const ir::Guard& guard : guards) {
    assume(guard);
  }
  exact_layouts = is_exact;
}

Lifetimes::Lifetimes(const ir::Graph& graph)
    : graph_(graph),
      bases_(passes::find_bases(graph)),
      written_(written_between(graph, bases_, 0, graph.nodes().size())),
      last_uses_(graph) {
  for (auto index = static_cast<std::uint32_t>(graph.nodes().size()); index-- > 0;) {
    const Node& node = graph.nodes()[index];
    // A subgraph that writes through a view must take that view again, so the view's operands stay
    // live for as long as the view does.
    const bool is_retaken = node.is_view && is_written(node.call.operands.front());
    std::size_t last_use = index;
    for (ValueId value{index, 0}; is_retaken && value.result < node.types.size(); ++value.result) {
      last_use = std::max(last_use, last_uses_[value]);
    }
    for (const ValueId& operand : node.call.operands) {
      const bool is_source = is_write(node) && &operand != node.call.operands.data();
      last_uses_[operand] =
          std::max<std::size_t>(last_uses_[operand], is_source ? index : last_use);
    }
  }
}

std::vector<ValueId> Lifetimes::live_results(std::size_t first, std::size_t last) const {
  std::vector<ValueId> values;
  for (auto index = static_cast<std::uint32_t>(first); index < last; ++index) {
    const Node& node = graph_.nodes()[index];
    for (ValueId value{index, 0}; value.result < node.types.size(); ++value.result) {
      if (node.kind == Node::Kind::call && outlives(value, last)) {
        values.push_back(value);
      }
    }
  }
  return values;
}

std::vector<bool> Lifetimes::window(std::size_t first, std::size_t last) const {
  const std::set<ValueId> written = written_between(graph_, bases_, first, last);
  std::vector<bool> kept(graph_.nodes().size());
  for (std::size_t index = first; index < last; ++index) {
    kept[index] = graph_.nodes()[index].kind == Node::Kind::call;
  }
  for (std::size_t index = last; index-- > 0;) {
    if (!kept[index]) {
      continue;
    }
    for (const ValueId given : graph_.nodes()[index].call.operands) {
      const ValueId operand = destination_of(graph_, given, kept);
      const Node& maker = graph_.node_of(operand);
      if (is_literal(maker) || (maker.is_view && written.contains(bases_[operand]))) {
        kept[operand.node] = true;
      }
    }
  }
  return kept;
}

Subgraph subgraph_of(const ir::Graph& whole, const std::vector<bool>& kept,
                     std::span<const ValueId> outputs) {
  Subgraph subgraph;
  std::map<ValueId, ValueId> copies;
  std::set<std::string> names;
  const auto copy_of = [&](ValueId given) {
    const ValueId value = destination_of(whole, given, kept);
    if (!copies.contains(value)) {
      const Node& node = whole.node_of(value);
      const std::string& stem = node.kind == Node::Kind::call ? node.call.op->name : node.name;
      std::string name = stem;
      for (std::size_t number = names.size(); name.empty() || !names.insert(name).second;) {
        name = fmt::format("{}_{}", stem, number++);
      }
      ir::TensorType type = whole.type_of(value);
      type.offset = 0;
      copies[value] = subgraph.graph.add_placeholder(std::move(name), std::move(type));
      subgraph.inputs.push_back(value);
    }
    return copies.at(value);
  };

  for (std::uint32_t index = 0; index < kept.size(); ++index) {
    if (kept[index]) {
      const Node& node = whole.nodes()[index];
      for (const ValueId result : subgraph.graph.add_copy(node, copy_of)) {
        copies[{index, result.result}] = result;
      }
    }
  }
  std::vector<ValueId> results(outputs.size());
  std::ranges::transform(outputs, results.begin(), copy_of);
  subgraph.graph.add_output(std::move(results));
  return subgraph;
}

ValueId base_of(const ir::Graph& graph, ValueId value) {
  while (graph.node_of(value).is_view) {
    value = graph.node_of(value).call.operands.front();
  }
  return value;
}

std::set<std::uint32_t> nodes_leading_to(const ir::Graph& graph, ValueId value) {
  std::set<std::uint32_t> nodes = {value.node};
  std::set<ValueId> read = {base_of(graph, value)};
  for (auto index = static_cast<std::uint32_t>(graph.nodes().size()); index-- > 0;) {
    const Node& node = graph.nodes()[index];
    if (is_write(node) && read.contains(base_of(graph, node.call.operands.front()))) {
      nodes.insert(index);
    }
    if (nodes.contains(index)) {
      for (const ValueId operand : node.call.operands) {
        nodes.insert(operand.node);
        read.insert(base_of(graph, operand));
      }
    }
  }
  return nodes;
}

std::set<std::uint32_t> written_by(const ir::Graph& graph, const std::set<std::uint32_t>& nodes) {
  std::set<std::uint32_t> written;
  for (const std::uint32_t index : nodes) {
    if (const Node& node = graph.nodes()[index]; is_write(node)) {
      written.insert(base_of(graph, node.call.operands.front()).node);
    }
  }
  return written;
}

std::size_t input_position(const ir::Graph& graph, std::uint32_t placeholder) {
  return std::ranges::lower_bound(graph.inputs(), ValueId{placeholder}) - graph.inputs().begin();
}

bool is_literal(const Node& node) {
  return node.kind == Node::Kind::call && node.call.op->name == "number";
}

bool is_write(const Node& node) {
  return node.kind == Node::Kind::call && node.call.op->traits.writes;
}

}  // namespace frit::frontend
