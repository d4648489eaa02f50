#include <bit>
#include <cmath>
#include <limits>

#include "ir/format/graph_json.h"
#include "ir/format/interface.h"
#include "ir/format/json.h"
#include "ir/format/node_text.h"
#include "ir/format/size_text.h"

namespace frit::ir {
namespace {

using Texts = std::vector<std::string>;

std::string member(std::string_view key, std::string_view value) {
  return fmt::format("\"{}\": {}", key, value);
}

std::string object(const Texts& members) {
  return "{" + comma_list(members) + "}";
}

std::string array(const Texts& elements) {
  return "[" + comma_list(elements) + "]";
}

/// One element a line, so that files compare well.
std::string tall_array(const Texts& elements) {
  std::string text;
  for (const std::string& element : elements) {
    text += (text.empty() ? "[\n    " : ",\n    ") + element;
  }
  return text.empty() ? "[]" : text + "\n  ]";
}

std::string write_size(const SymInt& size) {
  return size.is_constant() ? spell(size) : quote(spell(size));
}

std::string write_sizes(const Shape& sizes) {
  Texts texts;
  for (const SymInt& size : sizes) {
    texts.push_back(write_size(size));
  }
  return array(texts);
}

std::string write_real(double value) {
  if (std::isfinite(value)) {
    return describe_real(value);
  }
  const auto bits = std::bit_cast<std::uint64_t>(value);
  const auto plain_nan = std::bit_cast<std::uint64_t>(std::numeric_limits<double>::quiet_NaN());
  const bool needs_bits = std::isnan(value) && bits != plain_nan;
  return quote(needs_bits ? fmt::format("nan:{:016x}", bits) : describe_real(value));
}

Texts write_values(std::span<const ValueId> values, const ValueNames& names) {
  Texts texts;
  for (const ValueId value : values) {
    texts.push_back(quote(names.of_value(value)));
  }
  return texts;
}

std::string write_subgraph(const Graph& graph);

struct WriteArgument {
  const Call<ValueId>& call;
  const Parameter& parameter;
  const ValueNames& names;

  std::string operator()(None /*none*/) const { return "null"; }
  std::string operator()(bool value) const { return value ? "true" : "false"; }
  std::string operator()(const SymInt& value) const { return write_size(value); }
  std::string operator()(double value) const { return write_real(value); }
  std::string operator()(const Shape& values) const { return write_sizes(values); }
  std::string operator()(DType dtype) const { return quote(name_of(dtype)); }
  std::string operator()(const std::string& text) const { return quote(text); }
  std::string operator()(const Subgraph& subgraph) const {
    return write_subgraph(subgraph.graph());
  }
  std::string operator()(OperandRange range) const {
    const Texts values =
        write_values(std::span(call.operands).subspan(range.first, range.count), names);
    return parameter.kind == Parameter::Kind::tensors ? array(values) : values.front();
  }
};

void add_names(Texts& members, const TensorType& type) {
  Texts names;
  for (const std::string& name : type.names) {
    names.push_back(name.empty() ? "null" : quote(name));
  }
  if (!names.empty()) {
    members.push_back(member("names", array(names)));
  }
}

std::string write_plain_value(const Argument& value) {
  if (const auto* text = std::get_if<std::string>(&value)) {
    return member("text", quote(*text));
  }
  if (const auto* integer = std::get_if<SymInt>(&value)) {
    return member("value", write_size(*integer));
  }
  if (const auto* real = std::get_if<double>(&value)) {
    return member("value", write_real(*real));
  }
  const auto* flag = std::get_if<bool>(&value);
  return member("value", flag != nullptr ? fmt::format("{}", *flag) : "null");
}

void add_type(Texts& members, const TensorType& type) {
  members.push_back(member("dtype", quote(name_of(type.dtype))));
  members.push_back(member("sizes", write_sizes(type.sizes)));
  add_names(members, type);
  if (type.strides != TensorType::contiguous(type.dtype, type.sizes).strides) {
    members.push_back(member("strides", write_sizes(type.strides)));
  }
  if (type.offset != 0) {
    members.push_back(member("offset", write_size(type.offset)));
  }
  if (type.is_number) {
    members.push_back(member("number", "true"));
  }
}

std::string write_input(const Interface::Input& input, const Graph& graph,
                        const ValueNames& names) {
  Texts members{member("name", quote(input.name))};
  if (input.placeholder) {
    const ValueId placeholder = graph.inputs().at(*input.placeholder);
    const std::string id = names.of_value(placeholder);
    if (input.name == id) {
      members.clear();
    }
    members.insert(members.begin(), member("id", quote(id)));
    add_type(members, graph.type_of(placeholder));
  }
  if (input.value) {
    members.push_back(write_plain_value(*input.value));
  }
  if (input.weight) {
    members.push_back(member("weight", quote(input.weight->stored)));
    if (input.weight->start) {
      members.push_back(member("start", std::to_string(*input.weight->start)));
    }
  }
  if (input.is_random_key) {
    members.push_back(member("random", "true"));
  }
  if (input.is_flow_key) {
    members.push_back(member("flow", "true"));
  }
  return object(members);
}

std::string write_returned(const Interface::Result& result, bool is_keyed) {
  using enum Interface::Result::Kind;
  Texts members;
  if (is_keyed || !result.name.empty()) {
    members.push_back(member("name", quote(result.name)));
  }
  Texts items;
  for (const Interface::Result& item : result.items) {
    items.push_back(write_returned(item, result.kind == dict));
  }
  switch (result.kind) {
    case output:
      members.push_back(member("output", std::to_string(result.output)));
      break;
    case value:
      members.push_back(write_plain_value(result.value));
      break;
    case tuple:
      members.push_back(member("tuple", array(items)));
      break;
    case list:
      members.push_back(member("list", array(items)));
      break;
    case dict:
      members.push_back(member("dict", array(items)));
      break;
  }
  return object(members);
}

std::string write_result(const TensorType& type) {
  Shape sizes;
  for (const SymInt& size : type.sizes) {
    sizes.push_back(canonical(size));
  }
  Texts members{member("dtype", quote(name_of(type.dtype))), member("sizes", write_sizes(sizes))};
  add_names(members, type);
  return object(members);
}

std::string write_call(const Node& node, const std::string& id, const ValueNames& names) {
  const Call<ValueId>& call = node.call;
  Texts arguments;
  for (std::size_t index = 0; index < call.arguments.size(); ++index) {
    const Parameter& parameter = call.op->parameters[index];
    if (!has_default_value(call, index)) {
      const WriteArgument write{call, parameter, names};
      arguments.push_back(member(parameter.name, std::visit(write, call.arguments[index])));
    }
  }
  Texts results;
  for (const TensorType& type : node.types) {
    results.push_back(write_result(type));
  }
  Texts members{member("id", quote(id)), member("op", quote(call.op->name)),
                member("args", object(arguments)), member("results", array(results))};
  if (!node.source.empty()) {
    members.push_back(member("source", quote(node.source)));
  }
  return object(members);
}

Texts write_calls(const Graph& graph, const ValueNames& names) {
  Texts calls;
  for (std::size_t index = 0; index < graph.nodes().size(); ++index) {
    const Node& node = graph.nodes()[index];
    if (node.kind == Node::Kind::call) {
      calls.push_back(write_call(node, names.of_node(index), names));
    }
  }
  return calls;
}

std::string write_subgraph(const Graph& graph) {
  const ValueNames names(graph);
  Texts inputs;
  for (const ValueId input : graph.inputs()) {
    inputs.push_back(write_input({graph.node_of(input).name, inputs.size()}, graph, names));
  }
  return object({member("inputs", array(inputs)), member("nodes", array(write_calls(graph, names))),
                 member("outputs", array(write_values(graph.outputs(), names)))});
}

std::string write_symbol(const SymInt& variable, const SavedSymbol& symbol) {
  Texts members{member("name", quote(spell(variable))),
                member("example", std::to_string(symbol.example))};
  if (symbol.may_be_negative) {
    members.push_back(member("signed", "true"));
  }
  return object(members);
}

}  // namespace

std::string to_json(const SavedGraph& saved) {
  // Results are written in the forms that the guards give them, which loading will find again.
  SymbolScope scope;
  Texts symbols;
  for (const SavedSymbol& symbol : saved.symbols) {
    symbols.push_back(
        write_symbol(scope.make_symbol(symbol.example, symbol.may_be_negative), symbol));
  }
  const Interface interface = interface_of(saved);
  Texts guards;
  for (const Guard& guard : saved.guards) {
    scope.assume(guard);
    const std::string text = quote(spell(guard));
    const std::string_view source = interface.source_of(guard);
    guards.push_back(
        source.empty() ? text : object({member("guard", text), member("source", quote(source))}));
  }

  const Graph& graph = saved.graph;
  const ValueNames names(graph);
  Texts inputs;
  for (const Interface::Input& input : interface.inputs) {
    inputs.push_back(write_input(input, graph, names));
  }

  std::string text = "{\n  \"format\": 1";
  const auto add = [&text](std::string_view key, std::string_view value) {
    text += ",\n  " + member(key, value);
  };
  if (!symbols.empty()) {
    add("symbols", tall_array(symbols));
    add("guards", tall_array(guards));
  }
  for (const auto& [key, is_set] : {std::pair{"exact_layouts", saved.exact_layouts},
                                    {"fixed_layouts", interface.fixed_layouts},
                                    {"isolated_writes", interface.isolated_writes}}) {
    if (is_set) {
      add(key, "true");
    }
  }
  add("inputs", tall_array(inputs));
  add("nodes", tall_array(write_calls(graph, names)));
  add("outputs", array(write_values(graph.outputs(), names)));
  if (interface.returns) {
    add("returns", write_returned(*interface.returns, false));
  }
  return text + "\n}\n";
}

}  // namespace frit::ir
