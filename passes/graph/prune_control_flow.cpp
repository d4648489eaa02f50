#include "passes/graph/prune_control_flow.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "ir/graph/interpret.h"
#include "ir/graph/nesting.h"

namespace frit::passes {
namespace {

using ir::Graph;
using ir::Node;
using ir::ValueId;
using Parts = ir::ControlParts<ValueId>;
using Flags = std::vector<bool>;

bool is_control_flow(const Node& node) {
  return ir::role_of(node.call) == ir::prim::Role::control_flow;
}

/// Marks the nodes that some values need. Those that may raise are always needed.
class Needs {
 public:
  /// The search stops at the `given` values.
  explicit Needs(const Graph& graph, std::span<const Port> given = {})
      : graph_(graph), is_needed_(graph.nodes().size()), is_given_(graph) {
    for (const Port& port : given) {
      if (port.value) {
        is_given_[*port.value] = 1;
      }
    }
    for (std::uint32_t node = 0; node < is_needed_.size(); ++node) {
      if (graph.nodes()[node].call.may_raise()) {
        add_node(node);
      }
    }
  }

  void add(ValueId value) {
    if (is_given_[value] == 0) {
      add_node(value.node);
    }
  }

  [[nodiscard]] bool has(std::size_t node) const { return is_needed_[node]; }
  [[nodiscard]] bool has_input(std::size_t input) const { return has(graph_.inputs()[input].node); }

 private:
  void add_node(std::uint32_t first) {
    for (std::vector pending = {first}; !pending.empty();) {
      const std::uint32_t node = pending.back();
      pending.pop_back();
      if (is_needed_[node]) {
        continue;
      }
      is_needed_[node] = true;
      for (const ValueId operand : graph_.nodes()[node].call.operands) {
        if (is_given_[operand] == 0) {
          pending.push_back(operand.node);
        }
      }
    }
  }

  const Graph& graph_;
  Flags is_needed_;
  ir::ValueMap<char> is_given_;
};

/// The items whose flags are set. The first item has the flag at `first`.
template <class Item>
std::vector<Item> chosen(const std::vector<Item>& items, const Flags& flags,
                         std::size_t first = 0) {
  std::vector<Item> kept;
  for (std::size_t index = 0; index < items.size(); ++index) {
    if (flags[first + index]) {
      kept.push_back(items[index]);
    }
  }
  return kept;
}

/// Adds to `is_kept` each carry that the kept results need, and gives the inputs that they need.
Flags find_needed(const Parts& parts, Flags& is_kept) {
  std::vector<Needs> needs;
  needs.reserve(parts.graphs.size());
  for (const ir::Subgraph& graph : parts.graphs) {
    needs.emplace_back(graph.graph());
  }
  Flags is_read(parts.first_captured() + parts.captured.size());
  for (Flags before; before != is_kept;) {
    before = is_kept;
    for (std::size_t graph = 0; graph < needs.size(); ++graph) {
      const std::vector<ValueId>& outputs = parts.graphs[graph].graph().outputs();
      for (const ValueId output : parts.gives_flag(graph) ? outputs : chosen(outputs, is_kept)) {
        needs[graph].add(output);
      }
      for (std::size_t input = 0; input < is_read.size(); ++input) {
        is_read[input] = is_read[input] || needs[graph].has_input(input);
      }
    }
    for (std::size_t carry = 0; carry < parts.carry.size(); ++carry) {
      const std::size_t input = parts.first_carry() + carry;
      is_read[input] = is_kept[carry] = is_kept[carry] || is_read[input];
    }
  }
  std::fill_n(is_read.begin(), parts.first_carry(), true);
  return is_read;
}

struct PrunedCall {
  ir::Call<ValueId> call;
  /// For each of the old results, whether the call still gives it.
  Flags is_kept;
};

PrunedCall pruned(const ir::Call<ValueId>& call, Flags is_kept) {
  // A call that is here only for its checks must still have a result.
  is_kept.front() = is_kept.front() || std::ranges::count(is_kept, true) == 0;
  Parts parts = Parts::of(call);
  const Flags is_read = find_needed(parts, is_kept);
  for (std::size_t index = 0; index < parts.graphs.size(); ++index) {
    const Graph& graph = parts.graphs[index].graph();
    std::vector<Port> inputs;
    for (const ValueId input : chosen(graph.inputs(), is_read)) {
      inputs.push_back({input, graph.type_of(input)});
    }
    const auto outputs =
        parts.gives_flag(index) ? graph.outputs() : chosen(graph.outputs(), is_kept);
    parts.graphs[index] = ir::as_subgraph(prune_control_flow(cut_out(graph, inputs, outputs)));
  }
  parts.captured = chosen(parts.captured, is_read, parts.first_captured());
  parts.xs = chosen(parts.xs, is_read, parts.first_x());
  parts.carry = chosen(parts.carry, is_kept);
  return {parts.call(), std::move(is_kept)};
}

}  // namespace

bool has_control_flow(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), is_control_flow);
}

Graph cut_out(const Graph& graph, std::span<const Port> inputs, std::span<const ValueId> outputs) {
  Needs needs(graph, inputs);
  for (const ValueId output : outputs) {
    needs.add(output);
  }
  Graph part(graph.form());
  std::unordered_map<ValueId, ValueId> moved;
  for (const auto& [value, type] : inputs) {
    const std::string name = value ? graph.node_of(*value).name : std::string();
    const ValueId input = part.add_placeholder(
        name.empty() ? fmt::format("invariant{}", part.inputs().size()) : name, type);
    if (value) {
      moved.emplace(*value, input);
    }
  }
  const auto new_value = [&moved](ValueId value) { return moved.at(value); };
  for (std::uint32_t index = 0; index < graph.nodes().size(); ++index) {
    const Node& node = graph.nodes()[index];
    if (node.kind == Node::Kind::call && needs.has(index)) {
      for (const ValueId result : part.add_copy(node, new_value)) {
        moved.try_emplace({index, result.result}, result);
      }
    }
  }
  std::vector<ValueId> results(outputs.size());
  std::ranges::transform(outputs, results.begin(), new_value);
  part.add_output(std::move(results));
  return part;
}

Graph prune_control_flow(Graph graph) {
  if (!has_control_flow(graph)) {
    return graph;
  }
  ir::ValueMap<char> is_read(graph);
  Flags is_live(graph.nodes().size());
  std::map<std::size_t, PrunedCall> calls;
  for (auto index = static_cast<std::uint32_t>(graph.nodes().size()); index-- > 0;) {
    const Node& node = graph.nodes()[index];
    Flags results;
    for (ValueId value{index, 0}; value.result < node.types.size(); ++value.result) {
      results.push_back(is_read[value] != 0);
    }
    is_live[index] = node.kind == Node::Kind::output || node.call.may_raise() ||
                     std::ranges::count(results, true) > 0;
    const ir::Call<ValueId>* call = &node.call;
    if (is_live[index] && is_control_flow(node)) {
      call = &calls.emplace(index, pruned(node.call, std::move(results))).first->second.call;
    }
    for (const ValueId operand : call->operands) {
      is_read[operand] |= is_live[index] ? 1 : 0;
    }
  }

  Graph result(graph.form());
  ir::rewrite(graph, result, [&](const Node& node, const ir::Values<ValueId>& values) {
    const std::size_t index = graph.position_of(node);
    const auto found = calls.find(index);
    if (found == calls.end()) {
      return is_live[index] ? result.add_copy(node, values) : std::vector<ValueId>();
    }
    ValueId next = result.add_call(found->second.call.map(values), node.source).front();
    // Nothing reads what stands for a result that is gone.
    std::vector<ValueId> results;
    for (const bool is_kept : found->second.is_kept) {
      results.push_back(next);
      next.result += is_kept ? 1 : 0;
    }
    return results;
  });
  return result;
}

}  // namespace frit::passes
