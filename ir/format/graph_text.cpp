#include "ir/format/graph_text.h"

#include "ir/format/json.h"
#include "ir/format/node_text.h"

namespace frit::ir {
namespace {

std::string describe_node(const Graph& graph, std::size_t index, const ValueNames& names) {
  const Node& node = graph.nodes()[index];
  std::string line = describe_operation(node, names);
  if (node.kind != Node::Kind::output) {
    line = fmt::format("{}: {} = {}", names.of_node(index), describe_results(node), line);
  }

  std::vector<std::string> remarks;
  if (node.kind == Node::Kind::call && node.call.op->traits.writes) {
    remarks.push_back("writes " + names.of_value(node.call.operands.front()));
  } else if (node.is_view) {
    remarks.push_back("view of " + names.of_value(node.call.operands.front()));
  }
  if (!node.source.empty()) {
    // Escaped, so that a line break in the user's text cannot pass for another node.
    const std::string quoted = quote(node.source);
    remarks.push_back(quoted.substr(1, quoted.size() - 2));
  }
  return remarks.empty() ? line : line + "  # " + comma_list(remarks);
}

/// A graph that is an argument stands below its call, under the parameter's name. Its values have
/// names of their own.
void append_nodes(std::string& text, const Graph& graph, const std::string& indent) {
  const ValueNames names(graph);
  for (std::size_t index = 0; index < graph.nodes().size(); ++index) {
    text += indent + describe_node(graph, index, names) + "\n";
    const Call<ValueId>& call = graph.nodes()[index].call;
    for (std::size_t parameter = 0; parameter < call.arguments.size(); ++parameter) {
      if (const auto* subgraph = std::get_if<Subgraph>(&call.arguments[parameter])) {
        text += fmt::format("{}  {}:\n", indent, call.op->parameters[parameter].name);
        append_nodes(text, subgraph->graph(), indent + "    ");
      }
    }
  }
}

}  // namespace

std::string to_string(const Graph& graph) {
  std::string text;
  append_nodes(text, graph, "");
  return text;
}

}  // namespace frit::ir
