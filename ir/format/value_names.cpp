#include "ir/format/value_names.h"

#include <string_view>
#include <unordered_set>

namespace frit::ir {
namespace {

bool is_plain(std::string_view name) {
  constexpr std::string_view letters =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789.";
  return !name.empty() && letters.find(name.front()) <= letters.find('_') &&
         name.find_first_not_of(letters) == std::string_view::npos;
}

}  // namespace

ValueNames::ValueNames(const Graph& graph) : graph_(graph) {
  std::unordered_set<std::string_view> taken;
  // Inputs are numbered first, wherever they stand, so names survive a trip through a file.
  std::size_t next_input = 0;
  std::size_t next_call = graph.inputs().size();
  for (const Node& node : graph.nodes()) {
    const std::size_t number = node.kind == Node::Kind::placeholder ? next_input++ : next_call++;
    const bool keeps_name = is_plain(node.name) && taken.insert(node.name).second;
    names_.push_back(keeps_name ? node.name : fmt::format("%{}", number));
  }
}

std::string ValueNames::of_value(ValueId value) const {
  const std::string& name = names_[value.node];
  return has_indexed_results(graph_.node_of(value)) ? fmt::format("{}[{}]", name, value.result)
                                                    : name;
}

bool has_indexed_results(const Node& node) {
  return node.kind == Node::Kind::call && (node.call.op->returns_list || node.types.size() != 1);
}

}  // namespace frit::ir
