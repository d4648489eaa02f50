#include "frontend/compile/shared_values.h"

#include <algorithm>
#include <mutex>
#include <shared_mutex>
#include <unordered_map>
#include <utility>

#include "frontend/trace/subgraph.h"
#include "ir/graph/equality.h"
#include "runtime/core/fork.h"

namespace frit::frontend {
namespace {

using ir::ValueId;

Recipe recipe_of(const ir::Graph& setup, ValueId output) {
  ir::Graph graph(setup.form());
  std::vector<std::size_t> inputs;
  std::unordered_map<std::uint32_t, std::uint32_t> copies;
  const auto is_copied = [&](ValueId value) { return copies.contains(value.node); };
  const auto copy_of = [&](ValueId value) { return ValueId{copies.at(value.node), value.result}; };
  // Depth first, from the first operand on.
  for (std::vector path{output}; !path.empty();) {
    const ValueId value = path.back();
    const ir::Node& node = setup.node_of(value);
    const auto next = std::ranges::find_if_not(node.call.operands, is_copied);
    if (next != node.call.operands.end()) {
      path.push_back(*next);
      continue;
    }
    path.pop_back();
    if (node.kind == ir::Node::Kind::placeholder) {
      inputs.push_back(input_position(setup, value.node));
      copies[value.node] = graph.add_placeholder({}, node.types.front()).node;
    } else {
      copies[value.node] = graph.add_call(node.call.map(copy_of)).front().node;
    }
  }
  graph.add_output({copy_of(output)});
  return {std::make_shared<ir::Graph>(std::move(graph)), std::move(inputs)};
}

struct Shared {
  std::shared_ptr<const ir::Graph> graph;
  std::vector<Ingredient> ingredients;
  /// It has no owner.
  runtime::Array value;
  std::weak_ptr<void> owner;
};

struct Table {
  runtime::ForkSafeMutex mutex;
  /// By the address of the first ingredient.
  std::unordered_multimap<const std::byte*, Shared> entries;
  /// The size at which to drop the entries whose values have died.
  std::size_t next_sweep = 0;
};

Table& table() {
  static Table service;
  return service;
}

const std::byte* key_of(const std::vector<Ingredient>& ingredients) {
  return ingredients.empty() ? nullptr : ingredients.front().data;
}

}  // namespace

std::vector<Recipe> recipes_of(const ir::Graph& setup) {
  std::vector<Recipe> recipes;
  for (const ValueId output : setup.outputs()) {
    recipes.push_back(recipe_of(setup, output));
  }
  return recipes;
}

std::optional<runtime::Array> find_shared(const Recipe& recipe,
                                          const std::vector<Ingredient>& ingredients,
                                          Device device) {
  const std::shared_lock lock(table().mutex);
  for (auto [entry, end] = table().entries.equal_range(key_of(ingredients)); entry != end;
       ++entry) {
    const Shared& shared = entry->second;
    if (shared.value.device == device && shared.ingredients == ingredients &&
        ir::identical(*shared.graph, *recipe.graph)) {
      runtime::Array value = shared.value;
      value.owner = shared.owner.lock();
      if (value.owner != nullptr) {
        return value;
      }
    }
  }
  return std::nullopt;
}

void share(const Recipe& recipe, std::vector<Ingredient> ingredients, runtime::Array value) {
  const runtime::ForkDelay delay;
  const std::lock_guard lock(table().mutex);
  auto& entries = table().entries;
  if (entries.size() >= table().next_sweep) {
    std::erase_if(entries, [](const auto& entry) { return entry.second.owner.expired(); });
    table().next_sweep = 2 * entries.size();
  }
  const std::byte* const key = key_of(ingredients);
  const std::shared_ptr<void> owner = std::move(value.owner);
  entries.emplace(key, Shared{recipe.graph, std::move(ingredients), std::move(value), owner});
}

}  // namespace frit::frontend
