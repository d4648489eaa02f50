// Constant folding on a traced graph, whose values may be views and may be written.

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "frontend/compare/graph_run.h"
#include "frontend/dispatch/access.h"
#include "frontend/dispatch/devices.h"
#include "frontend/save/pruning/prune.h"
#include "frontend/save/pruning/rewriter.h"
#include "frontend/save/pruning/storages.h"
#include "frontend/trace/replay.h"
#include "frontend/trace/subgraph.h"
#include "ir/types/layout.h"

namespace frit::frontend::pruning {
namespace {

using ir::Node;
using ir::TensorType;
using ir::ValueId;
using runtime::Array;

/// The nodes that must run in each call. The others are *constant*: they can all run first, in
/// their order, and leave in their memory what the varying ones would have read there.
class Varying {
 public:
  Varying(const ir::Graph& graph, const Storages& storages)
      : graph_(graph), storages_(storages), nodes_(graph.nodes().size()), users_(nodes_.size()) {
    for (std::uint32_t index = 0; index < nodes_.size(); ++index) {
      const Node& node = graph.nodes()[index];
      for (const ValueId operand : node.call.operands) {
        users_[operand.node].push_back(index);
        accessors_[storages[operand].base].push_back(index);
      }
      // What `empty` leaves in memory must not reach a file.
      if (node.kind == Node::Kind::output || !storages.is_closed(index) ||
          (node.kind == Node::Kind::call && node.call.op->name.starts_with("empty"))) {
        pending_.push_back(index);
      }
    }
    for (const auto& [base, accessors] : accessors_) {
      const Storage& storage = storages[base];
      // State lasts from call to call, and results that alias each other must go on doing so.
      if (storage.weights.empty() ? storage.times_returned > 1 : storage.last_write > 0) {
        add_storage(base);
      }
    }
    while (!pending_.empty()) {
      const std::uint32_t index = pending_.back();
      pending_.pop_back();
      add_node(index);
    }
  }

  [[nodiscard]] bool has_node(std::uint32_t node) const { return nodes_[node]; }
  /// Every node that reads or writes such memory varies, but that which makes it need not.
  [[nodiscard]] bool has_storage_of(ValueId value) const {
    return bases_.contains(storages_[value].base);
  }

 private:
  void add_node(std::uint32_t index) {
    if (nodes_[index]) {
      return;
    }
    nodes_[index] = true;
    std::ranges::copy(users_[index], std::back_inserter(pending_));
    for (const ValueId operand : graph_.nodes()[index].call.operands) {
      // This write, or a later one, cannot be done ahead of the call.
      if (storages_[operand].last_write >= index) {
        add_storage(storages_[operand].base);
      }
    }
  }

  void add_storage(ValueId base) {
    if (bases_.insert(base).second) {
      std::ranges::copy(accessors_.at(base), std::back_inserter(pending_));
    }
  }

  const ir::Graph& graph_;
  const Storages& storages_;
  std::vector<bool> nodes_;
  std::set<ValueId> bases_;
  std::vector<std::vector<std::uint32_t>> users_;
  std::map<ValueId, std::vector<std::uint32_t>> accessors_;
  std::vector<std::uint32_t> pending_;
};

double elements_of(const TensorType& type) {
  double elements = 1;
  for (const ir::SymInt& size : type.sizes) {
    elements *= static_cast<double>(size.constant());
  }
  return elements;
}

double bytes_of(const TensorType& type) {
  return elements_of(type) * static_cast<double>(size_of(type.dtype));
}

bool broadcasts_to(const TensorType& operand, const TensorType& result) {
  return operand.rank() <= result.rank() &&
         std::equal(
             operand.sizes.begin(), operand.sizes.end(), result.sizes.end() - operand.rank(),
             [](const ir::SymInt& from, const ir::SymInt& to) { return from == 1 || from == to; });
}

/// Whether each element of the operands has a place of its own in the result, where a reduction,
/// a product or a selection would leave some out or mix them.
bool keeps_elements(const ir::Graph& graph, const Node& node) {
  constexpr std::array<std::string_view, 5> copies{"cat", "stack", "repeat", "pad", "flip"};
  const ir::OpInfo& op = *node.call.op;
  const bool moves = node.is_view || op.traits.may_copy || std::ranges::count(copies, op.name) > 0;
  return node.types.size() == 1 && std::ranges::all_of(node.call.operands, [&](ValueId operand) {
           const TensorType& type = graph.type_of(operand);
           return moves ? elements_of(type) <= elements_of(node.types.front())
                        : broadcasts_to(type, node.types.front());
         });
}

/// Chooses which constants to store in the file, so that the `hidden` weights can be left out of
/// it.
class Plan {
 public:
  Plan(const ir::Graph& graph, const Storages& storages, const Varying& varying,
       const std::vector<ValueId>& hidden)
      : graph_(graph),
        storages_(storages),
        varying_(varying),
        origins_(graph),
        costs_(graph),
        is_cheaper_unfolded_(graph.nodes().size()),
        is_kept_(graph.nodes().size()) {
    for (const ValueId weight : hidden) {
      origins_[weight] = weight;
    }
    while (spread_origins()) {
    }
    for (std::uint32_t index = 0; index < is_kept_.size(); ++index) {
      weigh(index);
    }
    for (auto index = static_cast<std::uint32_t>(is_kept_.size()); index-- > 0;) {
      choose(index);
    }
  }

  /// Whether the node stays in the graph.
  [[nodiscard]] bool keeps(std::uint32_t node) const { return is_kept_[node]; }
  /// Whether a node that stays reads the value.
  [[nodiscard]] bool needs(ValueId value) const { return needed_.contains(value); }
  /// The needed values whose nodes do not stay.
  [[nodiscard]] std::vector<ValueId> stored() const {
    std::vector<ValueId> values;
    std::ranges::copy_if(needed_, std::back_inserter(values),
                         [this](ValueId value) { return !keeps(value.node); });
    return values;
  }
  /// A hidden weight that a constant comes from, if there is one.
  [[nodiscard]] std::optional<ValueId> origin_of(ValueId value) const {
    return origins_[storages_[value].base];
  }

 private:
  /// A write brings an origin to memory that earlier nodes have read, so this is repeated.
  bool spread_origins() {
    bool has_changed = false;
    for (std::uint32_t index = 0; index < is_kept_.size(); ++index) {
      const Node& node = graph_.nodes()[index];
      const auto source = std::ranges::find_if(
          node.call.operands, [this](ValueId operand) { return origin_of(operand).has_value(); });
      if (varying_.has_node(index) || source == node.call.operands.end()) {
        continue;
      }
      for (ValueId value{index, 0}; value.result < node.types.size(); ++value.result) {
        if (!origin_of(value)) {
          origins_[storages_[value].base] = origin_of(*source);
          has_changed = true;
        }
      }
    }
    return has_changed;
  }

  [[nodiscard]] bool may_fold(std::uint32_t index) const {
    const Node& node = graph_.nodes()[index];
    return !varying_.has_node(index) && !node.types.empty() && origin_of({index});
  }

  /// Whether constant nodes write the value's memory, which is then known only after the last.
  [[nodiscard]] bool is_built_in_place(ValueId value) const {
    return storages_[value].last_write > 0 && !varying_.has_storage_of(value) && origin_of(value);
  }

  /// A value's cost is the bytes that the file must hold for it.
  void weigh(std::uint32_t index) {
    const Node& node = graph_.nodes()[index];
    if (!may_fold(index)) {
      return;
    }
    double unfolded = 0;
    bool may_stay = node.kind == Node::Kind::call && !is_built_in_place({index});
    for (const ValueId operand : node.call.operands) {
      unfolded += costs_[operand];
      may_stay = may_stay && !(is_built_in_place(operand) && storages_[operand].last_write > index);
    }
    const TensorType& type = node.types.front();
    is_cheaper_unfolded_[index] = may_stay && keeps_elements(graph_, node) &&
                                  (node.is_view || type.is_number || unfolded < bytes_of(type));
    for (ValueId value{index, 0}; value.result < node.types.size(); ++value.result) {
      costs_[value] = is_cheaper_unfolded_[index] ? unfolded : bytes_of(graph_.type_of(value));
    }
  }

  void choose(std::uint32_t index) {
    const Node& node = graph_.nodes()[index];
    if (may_fold(index)) {
      bool are_all_needed = true;
      for (ValueId value{index, 0}; value.result < node.types.size(); ++value.result) {
        are_all_needed = are_all_needed && needs(value);
      }
      const bool is_split = node.is_view && node.types.size() > 1 && !is_built_in_place({index});
      if (!are_all_needed ||
          !(node.kind == Node::Kind::placeholder || is_split || is_cheaper_unfolded_[index])) {
        return;
      }
    }
    is_kept_[index] = true;
    needed_.insert(node.call.operands.begin(), node.call.operands.end());
  }

  const ir::Graph& graph_;
  const Storages& storages_;
  const Varying& varying_;
  /// For each storage's base, a hidden weight that its contents come from.
  ir::ValueMap<std::optional<ValueId>> origins_;
  ir::ValueMap<double> costs_;
  std::vector<bool> is_cheaper_unfolded_;
  std::vector<bool> is_kept_;
  std::set<ValueId> needed_;
};

/// Runs the constant nodes that the values need, and the checks that leave the graph.
std::vector<Array> evaluate(const ModelFile& model, const Varying& varying, const Plan& plan,
                            const std::vector<ValueId>& values) {
  const ir::Graph& graph = model.saved.graph;
  std::vector<bool> runs(graph.nodes().size());
  for (const ValueId value : values) {
    runs[value.node] = true;
  }
  for (auto index = static_cast<std::uint32_t>(runs.size()); index-- > 0;) {
    const Node& node = graph.nodes()[index];
    runs[index] =
        node.kind == Node::Kind::call && !varying.has_node(index) &&
        (runs[index] || is_write(node) || (node.call.op->traits.may_raise && !plan.keeps(index)));
    for (const ValueId operand : node.call.operands) {
      runs[operand.node] = runs[operand.node] || runs[index];
    }
  }
  const Subgraph constants = subgraph_of(graph, runs, values);
  std::vector<Tensor> inputs;
  inputs.reserve(constants.inputs.size());
  for (const ValueId input : constants.inputs) {
    inputs.push_back(make_tensor(*weight_of(model, input)));
  }
  const DefaultDevice on_cpu{Device()};
  std::vector<Array> arrays;
  std::ranges::transform(replay(constants.graph, inputs, {}), std::back_inserter(arrays), array_of);
  return arrays;
}

/// Closes the gaps in slices, unless they overlap so much that their whole storage is smaller, or
/// the caller could see their strides.
std::map<ValueId, Array> compacted(const ir::Graph& graph, const Storages& storages,
                                   const std::vector<ValueId>& values, std::vector<Array> arrays) {
  std::map<ValueId, double> bytes_taken;
  for (const ValueId value : values) {
    bytes_taken[storages[value].base] += bytes_of(graph.type_of(value));
  }
  std::map<ValueId, Array> by_value;
  for (std::size_t index = 0; index < values.size(); ++index) {
    const Storage& storage = storages[values[index]];
    const TensorType type = arrays[index].type();
    const bool shrinks = bytes_taken[storage.base] <= bytes_of(graph.type_of(storage.base));
    if (shrinks && storage.times_returned == 0 && !is_dense(type) &&
        ir::known_distinct_elements(type)) {
      TensorType dense = TensorType::dense(type.dtype, type.sizes, stride_order(type));
      dense.names = type.names;
      arrays[index] = copy_as(dense, arrays[index]);
    }
    by_value.emplace(values[index], std::move(arrays[index]));
  }
  return by_value;
}

}  // namespace

ModelFile fold_weights(const ModelFile& model) {
  const ir::Graph& graph = model.saved.graph;
  const Storages storages(model);
  const Varying varying(graph, storages);
  std::vector<ValueId> hidden;
  std::ranges::copy_if(graph.inputs(), std::back_inserter(hidden),
                       [&](ValueId input) { return weight_of(model, input) != nullptr; });
  // What comes of weights that the file holds anyway would only make it larger.
  const Plan trial(graph, storages, varying, hidden);
  std::erase_if(hidden, [&](ValueId weight) { return trial.needs(weight); });
  const Plan plan(graph, storages, varying, hidden);

  const std::vector<ValueId> values = plan.stored();
  const std::map<ValueId, Array> stored =
      compacted(graph, storages, values, evaluate(model, varying, plan, values));
  return Rewriter::rewrite(model, [&](Rewriter& rewriter, std::uint32_t index) {
    if (plan.keeps(index)) {
      return rewriter.copy(index);
    }
    Rewriter::Results results(graph.nodes()[index].types.size());
    for (auto at = stored.lower_bound({index}); at != stored.lower_bound({index + 1}); ++at) {
      const auto& [value, array] = *at;
      const std::string& op = graph.node_of(value).call.op->name;
      const ValueId weight = rewriter.add_weight(array, *plan.origin_of(value), op);
      // A temporary that is written or returned must be new in each call.
      const bool is_exposed = varying.has_storage_of(value) || storages[value].times_returned > 0;
      const bool is_temporary = storages[value].weights.empty();
      results[value.result] = is_exposed && is_temporary ? rewriter.add_clone(weight) : weight;
    }
    return results;
  });
}

}  // namespace frit::frontend::pruning
