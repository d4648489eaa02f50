#include "passes/graph/simplify_control_flow.h"

#include <algorithm>

#include "ir/graph/bound_sizes.h"
#include "ir/graph/interpret.h"
#include "ir/graph/match.h"
#include "ir/graph/nesting.h"
#include "passes/graph/constants.h"
#include "passes/graph/prune_control_flow.h"
#include "passes/graph/simplify.h"

namespace frit::passes {
namespace {

namespace prim = ir::prim;
using ir::Graph;
using ir::Node;
using ir::ValueId;
using prim::Role;
using Parts = ir::ControlParts<ValueId>;
using ValueIds = std::vector<ValueId>;

/// A hoisted value this small may be larger than what it comes from.
constexpr double negligible_bytes = 65536;
/// Computing this many elements costs about as much as the launches that a branch needs.
constexpr std::int64_t most_speculated_elements = 512;

Graph simplify_calls(Graph graph);

double bytes_of(const ir::TensorType& type) {
  auto bytes = static_cast<double>(size_of(type.dtype));
  for (const ir::SymInt& size : type.sizes) {
    bytes *= static_cast<double>(ir::estimate(size));
  }
  return bytes;
}

/// Whether the call may run although the program would not have reached it.
bool is_harmless(const ir::Call<ValueId>& call) {
  const auto all_harmless = [](const ir::Subgraph* inner) {
    return std::ranges::all_of(inner->graph().nodes(), is_harmless, &Node::call);
  };
  return !call.may_raise() && ir::kind_of(call) != prim::Kind::while_loop &&
         std::ranges::all_of(call.subgraphs(), all_harmless);
}

bool is_worth_speculating(const ir::Subgraph& branch) {
  std::int64_t elements = 0;
  for (const Node& node : branch.graph().nodes()) {
    const Role role = ir::role_of(node.call);
    if (role == Role::control_flow || role == Role::library_call || node.call.may_raise()) {
      return false;
    }
    for (const ValueId operand : node.call.operands) {
      const ir::SymInt count = branch.graph().type_of(operand).numel();
      if (!count.is_constant() || count.constant() > most_speculated_elements) {
        return false;
      }
      elements += role == Role::view ? 0 : count.constant();
    }
  }
  return elements <= most_speculated_elements;
}

bool uses_index(const Node& node, const Parts& loop) {
  return loop.index && ir::last_needed(node, {&loop.index->as_atom()->id, 1});
}

/// A value of a loop's graph that is the same in every iteration.
struct Invariant {
  /// The same value, ahead of the loop.
  ValueId outside;
  /// The size of the largest stored tensor that it comes from. It is 0 for constants and indices.
  double source_bytes = 0;
};

/// Whether a loop should read the invariant from memory, instead of computing it in each iteration.
bool is_worth_hoisting(const Node& node, double source_bytes) {
  const Role role = ir::role_of(node.call);
  if (role != Role::elementwise && role != Role::selection) {
    return role != Role::view;
  }
  const auto primitive = node.call.op->traits.primitive;
  if (primitive && ir::is_transcendental(*primitive)) {
    return true;
  }
  return source_bytes > 0 &&
         bytes_of(node.types.front()) <= std::max(source_bytes, negligible_bytes);
}

/// Adds the calls of a graph to a new one, and simplifies each branch and loop as it goes.
class Simplifier {
 public:
  Graph run(const Graph& input) && {
    ir::rewrite(input, graph_, [this](const Node& node, const ir::Values<ValueId>& values) {
      if (ir::role_of(node.call) != Role::control_flow) {
        return graph_.add_copy(node, values);
      }
      source_ = node.source;
      Parts parts = Parts::of(node.call.map(values));
      simplify_graphs(parts);
      return parts.is_loop() ? add_loop(std::move(parts)) : add_branch(parts);
    });
    return std::move(graph_);
  }

 private:
  [[nodiscard]] std::optional<prim::Constant<ValueId>> constant_of(ValueId value) const {
    return ir::made_by<prim::Constant>(graph_, ir::repeated_element(graph_, value));
  }

  /// Gives each graph its own copy of the constants that it captures, and simplifies it.
  void simplify_graphs(Parts& parts) const {
    for (ir::Subgraph& subgraph : parts.graphs) {
      const Graph& old = subgraph.graph();
      Graph graph(old.form());
      ValueIds inputs;
      for (const ValueId input : old.inputs()) {
        inputs.push_back(graph.add_placeholder(old.node_of(input).name, old.type_of(input)));
      }
      for (std::size_t index = 0; index < parts.captured.size(); ++index) {
        if (const auto constant = constant_of(parts.captured[index])) {
          ValueId& input = inputs[parts.first_captured() + index];
          const prim::Broadcast all{graph.add_call(ir::call_of(*constant), source_).front(),
                                    graph.type_of(input).sizes, ir::Axes()};
          input = graph.add_call(ir::call_of(all), source_).front();
        }
      }
      graph.add_output(ir::inline_graph(graph, old, inputs));
      subgraph = ir::as_subgraph(simplify_calls(simplify(graph)));
    }
  }

  ValueIds add_branch(const Parts& parts) {
    const auto take = [&](bool is_true) {
      return ir::inline_graph(graph_, parts.graphs[is_true ? 0 : 1].graph(), parts.captured);
    };
    const auto constant = constant_of(parts.pred.front());
    if (const auto known = constant ? held_as(constant->value, constant->dtype) : std::nullopt) {
      return take(*known == ir::Argument(ir::SymInt(1)));
    }
    if (!std::ranges::all_of(parts.graphs, is_worth_speculating)) {
      return graph_.add_call(parts.call(), source_);
    }
    ValueIds results = take(true);
    const ValueIds others = take(false);
    for (std::size_t index = 0; index < results.size(); ++index) {
      const prim::Broadcast all{parts.pred.front(), graph_.type_of(others[index]).sizes,
                                ir::Axes()};
      const ValueIds operands = {graph_.add_call(ir::call_of(all), source_).front(), results[index],
                                 others[index]};
      results[index] =
          graph_.add_call(ir::call_of(ir::Primitive::select, operands), source_).front();
    }
    return results;
  }

  /// Makes the graphs of a loop capture their invariant values, instead of computing them.
  void hoist(Parts& parts) {
    std::vector<std::vector<Port>> ports(parts.graphs.size());
    for (std::size_t index = 0; index < ports.size(); ++index) {
      const Graph& graph = parts.graphs[index].graph();
      for (const ValueId input : graph.inputs()) {
        ports[index].push_back({input, graph.type_of(input)});
      }
    }
    const Parts old = parts;
    for (std::size_t index = 0; index < ports.size(); ++index) {
      const Graph& graph = old.graphs[index].graph();
      for (const auto& [inside, outside] : hoisted_values(old, graph)) {
        for (std::vector<Port>& list : ports) {
          list.push_back({std::nullopt, graph.type_of(inside)});
        }
        ports[index].back().value = inside;
        parts.captured.push_back(outside);
      }
    }
    for (std::size_t index = 0; index < ports.size(); ++index) {
      const Graph& graph = old.graphs[index].graph();
      parts.graphs[index] = ir::as_subgraph(cut_out(graph, ports[index], graph.outputs()));
    }
  }

  /// Copies the invariant calls of one of a loop's graphs to just ahead of the loop. Gives the
  /// values that the graph should read from there, each with its copy.
  std::vector<std::pair<ValueId, ValueId>> hoisted_values(const Parts& parts, const Graph& graph) {
    ir::ValueMap<std::optional<Invariant>> invariants(graph);
    std::size_t position = parts.first_captured();
    for (const ValueId outside : parts.captured) {
      invariants[graph.inputs()[position++]] = {outside, bytes_of(graph_.type_of(outside))};
    }

    const std::vector<int> bound = ir::bound_symbols_of(graph);
    std::vector<std::pair<ValueId, ValueId>> hoisted;
    const auto is_invariant = [&](ValueId value) { return invariants[value].has_value(); };
    for (std::uint32_t index = 0; index < graph.nodes().size(); ++index) {
      const Node& node = graph.nodes()[index];
      if (node.kind != Node::Kind::call || !std::ranges::all_of(node.call.operands, is_invariant) ||
          !is_harmless(node.call) || uses_index(node, parts) ||
          (!bound.empty() && ir::last_needed(node, bound))) {
        continue;
      }
      double source_bytes = 0;
      const ValueIds copies = graph_.add_copy(node, [&](ValueId operand) {
        source_bytes = std::max(source_bytes, invariants[operand]->source_bytes);
        return invariants[operand]->outside;
      });
      const bool is_hoisted = is_worth_hoisting(node, source_bytes);
      for (const ValueId copy : copies) {
        const ValueId value{index, copy.result};
        invariants[value] = {copy, is_hoisted ? bytes_of(graph.type_of(value)) : source_bytes};
        if (is_hoisted) {
          hoisted.emplace_back(value, copy);
        }
      }
    }
    return hoisted;
  }

  /// Moves the unchanged carries to the end of the captured operands.
  static void capture_unchanged(Parts& parts, const std::vector<bool>& is_unchanged) {
    for (std::size_t index = 0; index < parts.graphs.size(); ++index) {
      const Graph& graph = parts.graphs[index].graph();
      std::vector<Port> ports;
      std::vector<Port> last;
      for (const ValueId input : graph.inputs()) {
        const std::size_t carry = ports.size() + last.size() - parts.first_carry();
        const bool is_moved = carry < is_unchanged.size() && is_unchanged[carry];
        (is_moved ? last : ports).push_back({input, graph.type_of(input)});
      }
      ports.insert(ports.end(), last.begin(), last.end());
      ValueIds outputs;
      for (std::size_t output = 0; output < graph.outputs().size(); ++output) {
        if (parts.gives_flag(index) || output >= is_unchanged.size() || !is_unchanged[output]) {
          outputs.push_back(graph.outputs()[output]);
        }
      }
      parts.graphs[index] = ir::as_subgraph(cut_out(graph, ports, outputs));
    }
    const ValueIds carry = std::exchange(parts.carry, {});
    for (std::size_t index = 0; index < carry.size(); ++index) {
      (is_unchanged[index] ? parts.captured : parts.carry).push_back(carry[index]);
    }
  }

  ValueIds add_loop(Parts parts) {
    const ValueIds carry = parts.carry;
    const Graph& body = parts.graphs.back().graph();
    std::vector<bool> is_unchanged;
    is_unchanged.reserve(carry.size());
    for (std::size_t index = 0; index < carry.size(); ++index) {
      is_unchanged.push_back(body.outputs()[index] == body.inputs()[parts.first_carry() + index]);
    }
    // A loop must keep a result.
    if (std::ranges::count(is_unchanged, true) == std::ssize(body.outputs())) {
      is_unchanged.front() = false;
    }
    capture_unchanged(parts, is_unchanged);
    hoist(parts);
    ValueIds results = graph_.add_call(parts.call(), source_);
    for (std::size_t index = 0; index < carry.size(); ++index) {
      if (is_unchanged[index]) {
        results.insert(results.begin() + static_cast<std::ptrdiff_t>(index), carry[index]);
      }
    }
    return results;
  }

  Graph graph_{Graph::Form::functional};
  std::string source_;
};

Graph simplify_calls(Graph graph) {
  return has_control_flow(graph) ? simplify(Simplifier().run(graph)) : std::move(graph);
}

}  // namespace

Graph simplify_control_flow(Graph graph) {
  // Pruning first spares the work on dead code, and pruning last drops what hoisting left unused.
  return prune_control_flow(simplify_calls(prune_control_flow(std::move(graph))));
}

}  // namespace frit::passes
