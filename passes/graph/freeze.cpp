#include "passes/graph/freeze.h"

#include <algorithm>

#include "passes/decompositions/panels.h"
#include "passes/decompositions/rewrite.h"
#include "passes/graph/dead_code.h"
#include "passes/graph/simplify.h"

namespace frit::passes {
namespace {

using ir::Graph;
using ir::Node;
using ir::ValueId;

/// With fewer, most of each panel would be padding.
constexpr std::int64_t fewest_packed_columns = 8;
/// A value this small may be kept even though it is larger than what it comes from.
constexpr double negligible_bytes = 65536;

bool is_static(const ir::Argument& argument) {
  const auto is_constant = [](const ir::SymInt& size) { return ir::canonical(size).is_constant(); };
  if (const auto* shape = std::get_if<ir::Shape>(&argument)) {
    return std::ranges::all_of(*shape, is_constant);
  }
  const auto* integer = std::get_if<ir::SymInt>(&argument);
  return integer == nullptr || is_constant(*integer);
}

double bytes_of(const Node& node) {
  const ir::TensorType& type = node.types.front();
  return static_cast<double>(ir::example_of(type.numel()) * size_of(type.dtype));
}

/// For each node that is the same in every call, the bytes of frozen inputs behind it.
std::vector<std::optional<double>> find_fixed(const Graph& graph,
                                              const std::vector<bool>& is_frozen) {
  std::vector<std::optional<double>> fixed;
  std::size_t input = 0;
  for (const Node& node : graph.nodes()) {
    std::optional<double> bytes;
    if (node.kind == Node::Kind::placeholder) {
      if (is_frozen[input++] && is_static(node.types.front().sizes)) {
        bytes = bytes_of(node);
      }
    } else if (node.kind == Node::Kind::call && !node.call.op->name.starts_with("prim.attention") &&
               std::ranges::all_of(node.call.arguments, is_static)) {
      bytes = 0;
      for (const ValueId operand : node.call.operands) {
        const std::optional<double> more = fixed[operand.node];
        bytes = bytes && more ? std::optional(std::max(*bytes, *more)) : std::nullopt;
      }
    }
    fixed.push_back(bytes);
  }
  return fixed;
}

Graph pack_weights(const Graph& graph, const std::vector<bool>& is_frozen,
                   const ir::Target& target) {
  const auto fixed = find_fixed(graph, is_frozen);
  const auto pack = [&](Builder& builder, const Node& node, const Values& values) {
    const ir::Call<Value> given = node.call.map(values);
    const bool packs = given.op->name == "prim.matmul" && given.operands[1].rank() == 2 &&
                       fixed[node.call.operands[1].node] > 0 && !fixed[graph.position_of(node)] &&
                       ir::example_of(given.operands[1].size(1)) >= fewest_packed_columns;
    if (!packs) {
      return builder.emit(given);
    }
    const Value& weight = given.operands[1];
    return call_many("prim.packed_matmul", given.operands[0], panels_of(weight), weight.size(1));
  };
  return simplify(rewrite(graph, target, pack));
}

enum class Fate : std::uint8_t { setup_only, kept, each_call };

/// Keeps the last fixed values, unless they are views or would take longer to read than to make.
std::vector<Fate> choose_fates(const Graph& graph,
                               const std::vector<std::optional<double>>& fixed) {
  std::vector<Fate> fates(fixed.size(), Fate::setup_only);
  for (std::size_t id = fixed.size(); id-- > 0;) {
    const Node& node = graph.nodes()[id];
    const double sources = fixed[id].value_or(0);
    if (!fixed[id]) {
      fates[id] = Fate::each_call;
    } else if (fates[id] == Fate::each_call && node.kind == Node::Kind::call && sources > 0 &&
               !is_view_primitive(node.call.op) &&
               (node.call.op->name == "prim.contiguous" ||
                bytes_of(node) <= std::max(sources, negligible_bytes))) {
      fates[id] = Fate::kept;
    }
    if (fates[id] == Fate::each_call) {
      for (const ValueId operand : node.call.operands) {
        fates[operand.node] = Fate::each_call;
      }
    }
  }
  return fates;
}

/// Copies part of a graph, with all of its inputs first.
class Extract {
 public:
  explicit Extract(const Graph& whole)
      : whole_(whole), graph_(whole.form()), moved_(whole.nodes().size()) {
    for (const ValueId input : whole.inputs()) {
      add_input(input, whole.node_of(input).name);
    }
  }

  void add_input(ValueId value, std::string name) {
    moved_[value.node] = graph_.add_placeholder(std::move(name), whole_.type_of(value));
  }

  void copy(std::uint32_t id) {
    const Node& node = whole_.nodes()[id];
    if (node.kind == Node::Kind::call) {
      const auto moved = [this](ValueId value) { return moved_[value.node]; };
      moved_[id] = graph_.add_copy(node, moved).front();
    }
  }

  Graph finish(std::vector<ValueId> outputs) && {
    for (ValueId& output : outputs) {
      output = moved_[output.node];
    }
    graph_.add_output(std::move(outputs));
    return remove_dead_code(std::move(graph_));
  }

 private:
  const Graph& whole_;
  Graph graph_;
  std::vector<ValueId> moved_;
};

}  // namespace

std::optional<FrozenSplit> split_frozen(const Graph& graph, ir::Boundary& boundary,
                                        std::vector<bool> is_frozen, const ir::Target& target) {
  is_frozen.resize(boundary.inputs.size());
  for (const ir::Destination& destination : boundary.destinations) {
    if (destination.input) {
      is_frozen[*destination.input] = false;
    }
  }
  if (!target.is_cpu() || std::ranges::count(is_frozen, true) == 0) {
    return std::nullopt;
  }
  const Graph packed = pack_weights(graph, is_frozen, target);
  const auto fixed = find_fixed(packed, is_frozen);
  const std::vector<Fate> fates = choose_fates(packed, fixed);
  Extract setup(packed);
  Extract rest(packed);
  std::vector<ValueId> kept;
  for (std::uint32_t id = 0; id < fates.size(); ++id) {
    if (fixed[id]) {
      setup.copy(id);
    }
    if (fates[id] == Fate::each_call) {
      rest.copy(id);
    } else if (fates[id] == Fate::kept) {
      rest.add_input({id}, fmt::format("frozen{}", kept.size()));
      kept.push_back({id});
    }
  }
  if (kept.empty()) {
    return std::nullopt;
  }
  FrozenSplit split{.setup = std::move(setup).finish(kept),
                    .boundary = {.inputs = boundary.inputs},
                    .rest = std::move(rest).finish(packed.outputs())};
  for (std::size_t input = 0; input < is_frozen.size(); ++input) {
    if (is_frozen[input]) {
      split.frozen_inputs.push_back(input);
    }
  }
  for (const ValueId value : kept) {
    const ir::TensorType& type = packed.type_of(value);
    split.boundary.results.push_back(
        {ir::Returned::Base::destination, split.boundary.destinations.size(), type});
    split.boundary.destinations.push_back({type});
    boundary.inputs.push_back(type);
  }
  return split;
}

}  // namespace frit::passes
