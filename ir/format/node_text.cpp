#include "ir/format/node_text.h"

#include "ir/format/json.h"

namespace frit::ir {
namespace {

std::string describe_values(std::span<const ValueId> values, const ValueNames& names) {
  std::vector<std::string> texts;
  for (const ValueId value : values) {
    texts.push_back(names.of_value(value));
  }
  return comma_list(texts);
}

struct DescribeArgument {
  const Call<ValueId>& call;
  const Parameter& parameter;
  const ValueNames& names;

  std::string operator()(None /*none*/) const { return "None"; }
  std::string operator()(bool value) const { return value ? "True" : "False"; }
  std::string operator()(const SymInt& value) const { return to_string(value); }
  std::string operator()(double value) const { return describe_real(value); }
  std::string operator()(const Shape& values) const { return to_string(values); }
  std::string operator()(DType dtype) const { return std::string(name_of(dtype)); }
  std::string operator()(const std::string& text) const { return quote(text); }
  std::string operator()(const Subgraph& /*graph*/) const { return "<graph>"; }
  std::string operator()(OperandRange range) const {
    const std::string values =
        describe_values(std::span(call.operands).subspan(range.first, range.count), names);
    return parameter.kind == Parameter::Kind::tensors ? "[" + values + "]" : values;
  }
};

std::string describe_call(const Call<ValueId>& call, const ValueNames& names) {
  std::vector<std::string> texts;
  bool by_position = true;
  for (std::size_t index = 0; index < call.arguments.size(); ++index) {
    const Parameter& parameter = call.op->parameters[index];
    const Argument& argument = call.arguments[index];
    by_position = by_position && std::holds_alternative<OperandRange>(argument);
    if (!has_default_value(call, index)) {
      const std::string value = std::visit(DescribeArgument{call, parameter, names}, argument);
      texts.push_back(by_position ? value : parameter.name + "=" + value);
    }
  }
  return fmt::format("{}({})", call.op->name, comma_list(texts));
}

std::string describe_placeholder(const Node& node) {
  const TensorType& type = node.types.front();
  std::vector<std::string> texts{quote(node.name)};
  if (type.strides != TensorType::contiguous(type.dtype, type.sizes).strides) {
    texts.push_back("strides=" + to_string(type.strides));
  }
  if (type.offset != 0) {
    texts.push_back("offset=" + to_string(type.offset));
  }
  if (type.is_number) {
    texts.emplace_back("number=True");
  }
  return fmt::format("placeholder({})", comma_list(texts));
}

}  // namespace

std::string describe_operation(const Node& node, const ValueNames& names) {
  if (node.kind == Node::Kind::output) {
    return fmt::format("output({})", describe_values(node.call.operands, names));
  }
  return node.kind == Node::Kind::call ? describe_call(node.call, names)
                                       : describe_placeholder(node);
}

std::string describe_results(const Node& node) {
  std::vector<std::string> texts;
  texts.reserve(node.types.size());
  for (const TensorType& type : node.types) {
    texts.push_back(to_string(type));
  }
  return has_indexed_results(node) ? "(" + comma_list(texts) + ")" : comma_list(texts);
}

std::string describe_real(double value) {
  const std::string text = fmt::format("{}", value);
  return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
}

bool has_default_value(const Call<ValueId>& call, std::size_t parameter) {
  const std::optional<Argument>& fallback = call.op->parameters[parameter].default_value;
  return fallback && identical(*fallback, call.arguments[parameter]);
}

std::string comma_list(std::span<const std::string> texts) {
  std::string list;
  for (const std::string& text : texts) {
    list += &text == texts.data() ? text : ", " + text;
  }
  return list;
}

}  // namespace frit::ir
