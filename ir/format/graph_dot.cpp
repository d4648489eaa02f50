#include "ir/format/graph_dot.h"

#include "ir/format/json.h"
#include "ir/format/node_text.h"

namespace frit::ir {
namespace {

/// Within a quoted label, Graphviz gives meaning to quotes, backslashes and HTML entities.
std::string escape(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') {
      escaped += '\\';
    }
    escaped += letter;
    if (letter == '&') {
      escaped += "amp;";
    }
  }
  return escaped;
}

std::string label_of(const Node& node, const std::string& name, const ValueNames& names) {
  std::string label = escape(describe_operation(node, names));
  if (node.kind != Node::Kind::output) {
    label = fmt::format("{} = {}\\n{}", name, label, escape(describe_results(node)));
  }
  return node.source.empty() ? label : label + "\\n" + escape(quote(node.source));
}

std::string_view style_of(const Node& node) {
  if (node.kind != Node::Kind::call) {
    return "rounded,filled";
  }
  if (node.call.op->traits.writes) {
    return "bold";
  }
  return node.is_view ? "dashed" : "solid";
}

}  // namespace

std::string to_dot(const Graph& graph) {
  const ValueNames names(graph);
  std::string text = "digraph frit {\n  node [shape=box, fontname=\"monospace\"];\n";
  for (std::size_t index = 0; index < graph.nodes().size(); ++index) {
    const Node& node = graph.nodes()[index];
    text += fmt::format("  n{} [label=\"{}\", style=\"{}\"];\n", index,
                        label_of(node, names.of_node(index), names), style_of(node));
    for (const ValueId operand : node.call.operands) {
      const bool is_indexed = has_indexed_results(graph.node_of(operand));
      text += fmt::format("  n{} -> n{}{};\n", operand.node, index,
                          is_indexed ? fmt::format(" [label=\"{}\"]", operand.result) : "");
    }
  }
  return text + "}\n";
}

}  // namespace frit::ir
