#include "passes/rolling/constant_tables.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <unordered_map>
#include <utility>

#include "passes/decompositions/rewrite.h"

namespace frit::passes {
namespace {

using ir::Graph;
using ir::Node;

constexpr std::size_t fewest_values = 32;
/// A value that makes up this share of a site's uses is the same in every iteration.
constexpr std::size_t constant_share = 8;

/// A constant node, and its value.
struct Entry {
  std::uint32_t node;
  double value;
};
using Entries = std::vector<Entry>;

const double* float_of(const Node& node) {
  static const ir::Op number = ir::op_named("number");
  return node.call.op == number ? std::get_if<double>(&node.call.arguments.front()) : nullptr;
}

/// The floats of each site, which is one operand of one op. Source lines would tell sites apart
/// better, but a program must not depend on them.
std::vector<Entries> floats_by_site(const Graph& graph) {
  std::map<std::pair<ir::Op, std::size_t>, std::size_t> numbers;
  std::vector<Entries> sites;
  std::vector<bool> is_listed(graph.nodes().size());
  for (const Node& user : graph.nodes()) {
    for (std::size_t position = 0; position < user.call.operands.size(); ++position) {
      const std::uint32_t node = user.call.operands[position].node;
      const double* value = float_of(graph.nodes()[node]);
      if (value == nullptr || is_listed[node]) {
        continue;
      }
      is_listed[node] = true;
      const auto site = numbers.try_emplace({user.call.op, position}, sites.size());
      sites.resize(numbers.size());
      sites[site.first->second].push_back({node, *value});
    }
  }
  return sites;
}

/// Those of a site's floats that belong in a table. Whole numbers can advance without one.
Entries varying(Entries site) {
  std::unordered_map<std::uint64_t, std::size_t> uses;
  for (const Entry& entry : site) {
    ++uses[std::bit_cast<std::uint64_t>(entry.value)];
  }
  const std::size_t all = site.size();
  std::erase_if(site, [&](const Entry& entry) {
    return uses[std::bit_cast<std::uint64_t>(entry.value)] * constant_share >= all;
  });
  const auto is_whole = [](const Entry& entry) { return std::trunc(entry.value) == entry.value; };
  return uses.size() < fewest_values || std::ranges::all_of(site, is_whole) ? Entries() : site;
}

}  // namespace

std::optional<TabulatedGraph> tabulate_constants(const Graph& functional) {
  TabulatedGraph result{Graph(Graph::Form::functional)};
  Builder builder(result.graph, Builder::Mode::record);
  struct Place {
    Value table;
    std::int64_t position;
  };
  std::unordered_map<std::uint32_t, Place> places;
  for (Entries& site : floats_by_site(functional)) {
    const Entries entries = varying(std::move(site));
    if (entries.empty()) {
      continue;
    }
    builder.set_source(functional.nodes()[entries.front().node].source);
    std::vector<Value> values;
    for (const Entry& entry : entries) {
      values.push_back(builder.constant(entry.value, DType::f64));
    }
    const Value table = call("stack", values, 0);
    for (std::int64_t position = 0; const Entry& entry : entries) {
      places.emplace(entry.node, Place{table, position++});
    }
  }
  if (places.empty()) {
    return std::nullopt;
  }
  result.entries = result.graph.nodes().size();

  const auto copy_input = [&builder](const Node& node, std::size_t /*position*/) {
    return builder.placeholder(node.name, node.types.front());
  };
  const auto copy_call = [&](const Node& node, const Values& values) -> std::vector<Value> {
    builder.set_source(node.source);
    const auto place = places.find(static_cast<std::uint32_t>(functional.position_of(node)));
    if (place == places.end()) {
      return builder.emit(node.call.map(values));
    }
    return {call("as_number", call("select", place->second.table, 0, place->second.position))};
  };
  result.graph.add_output(ids_of(ir::interpret<Value>(functional, copy_input, copy_call)));
  return result;
}

}  // namespace frit::passes
