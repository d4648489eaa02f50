#include "frontend/save/pruning/prune.h"

#include <algorithm>
#include <map>
#include <set>

#include "frontend/save/pruning/rewriter.h"
#include "frontend/save/pruning/storages.h"
#include "frontend/trace/subgraph.h"

namespace frit::frontend {
namespace pruning {
namespace {

using ir::Node;
using ir::ValueId;

/// The operand of which an op reads nothing but the type, if it has one.
std::optional<std::size_t> operand_lending_type(const Node& node) {
  const std::string& name = node.call.op->name;
  if (name.ends_with("_like") || name == "fill") {
    return node.call.op->traits.random ? 1 : 0;
  }
  return name == "expand_as" ? std::optional<std::size_t>(1) : std::nullopt;
}

/// In `zeros_like(weight)` and its kin, zeros take the weight's place.
ModelFile detach_lent_types(const ModelFile& model) {
  const ir::Graph& graph = model.saved.graph;
  const Storages storages(model);
  return Rewriter::rewrite(model, [&](Rewriter& rewriter, std::uint32_t index) {
    const Node& node = graph.nodes()[index];
    const auto position = node.kind == Node::Kind::call ? operand_lending_type(node) : std::nullopt;
    if (!position) {
      return rewriter.copy(index);
    }
    auto call = node.call.map(rewriter);
    const ValueId lender = node.call.operands[*position];
    const ir::TensorType& type = graph.type_of(lender);
    if (storages.is_closed(storages[lender].base.node) && type.names.empty() && !type.is_number) {
      call.operands[*position] = rewriter.add_zeros_like(type);
    }
    return rewriter.copy(index, std::move(call));
  });
}

/// An unrolled loop may compute the same of a weight in each step, which must be stored only once.
ModelFile merge_equal_constants(const ModelFile& model) {
  const ir::Graph& graph = model.saved.graph;
  const Storages storages(model);
  std::map<std::pair<ir::Op, std::vector<ValueId>>, std::vector<std::uint32_t>> earlier;
  return Rewriter::rewrite(model, [&](Rewriter& rewriter, std::uint32_t index) {
    const Node& node = graph.nodes()[index];
    bool may_merge = node.kind == Node::Kind::call && storages.is_closed(index) &&
                     std::ranges::none_of(node.call.operands,
                                          [&](ValueId v) { return storages[v].last_write > 0; });
    for (ValueId value{index, 0}; value.result < node.types.size(); ++value.result) {
      may_merge =
          may_merge && storages[value].last_write == 0 && storages[value].times_returned == 0;
    }
    if (!may_merge) {
      return rewriter.copy(index);
    }
    auto call = node.call.map(rewriter);
    std::vector<std::uint32_t>& alike = earlier[{call.op, call.operands}];
    const auto twin = std::ranges::find_if(alike, [&](std::uint32_t other) {
      return std::ranges::equal(graph.nodes()[other].call.arguments, call.arguments, ir::identical);
    });
    if (twin == alike.end()) {
      alike.push_back(index);
      return rewriter.copy(index, std::move(call));
    }
    Rewriter::Results results;
    for (std::uint32_t result = 0; result < node.types.size(); ++result) {
      results.push_back(rewriter({*twin, result}));
    }
    return results;
  });
}

/// Keeps the arguments, and what reaches a result, a check, or an argument's or a weight's memory.
ModelFile drop_dead_code(const ModelFile& model) {
  const ir::Graph& graph = model.saved.graph;
  const Storages storages(model);
  std::vector<bool> is_live(graph.nodes().size());
  std::set<ValueId> read_later(graph.inputs().begin(), graph.inputs().end());
  is_live.back() = true;
  for (auto index = static_cast<std::uint32_t>(is_live.size()); index-- > 0;) {
    const Node& node = graph.nodes()[index];
    if (node.kind == Node::Kind::placeholder) {
      is_live[index] = is_live[index] || weight_of(model, {index}) == nullptr;
    } else if (node.kind == Node::Kind::call) {
      is_live[index] = is_live[index] || node.call.op->traits.may_raise ||
                       (is_write(node) && read_later.contains(storages[{index}].base));
    }
    for (const ValueId operand : is_live[index] ? node.call.operands : std::vector<ValueId>()) {
      is_live[operand.node] = true;
      read_later.insert(storages[operand].base);
    }
  }
  return Rewriter::rewrite(model, [&](Rewriter& rewriter, std::uint32_t index) {
    return is_live[index] ? rewriter.copy(index) : Rewriter::Results();
  });
}

}  // namespace
}  // namespace pruning

ModelFile without_needless_data(const ModelFile& model) {
  using namespace pruning;
  const ir::SavedGraph& saved = model.saved;
  const GraphScope scope(saved.symbols, saved.guards, saved.exact_layouts);
  ModelFile pruned = drop_dead_code(detach_lent_types(model));
  // A buffer that has become a temporary may leave writes dead, and with them the reads of others.
  for (std::size_t inputs = SIZE_MAX; pruned.weights.size() < inputs;) {
    inputs = pruned.weights.size();
    pruned = drop_dead_code(drop_overwritten_data(pruned));
  }
  return drop_dead_code(fold_weights(merge_equal_constants(pruned)));
}

}  // namespace frit::frontend
