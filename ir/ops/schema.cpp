#include "ir/ops/schema.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "ir/base/dtypes.h"
#include "ir/base/fail.h"

namespace frit::ir {
namespace {

using Kind = Parameter::Kind;
constexpr auto absent = std::string_view::npos;

/// In the order of Parameter::Kind.
constexpr auto kind_spellings = std::to_array<std::string_view>(
    {"Tensor", "Operand", "Tensor[]", "int", "int[]", "axis", "axis[]", "float", "literal", "bool",
     "dtype", "str", "Graph"});

[[noreturn]] void reject(std::string_view text) {
  fail(Error::Kind::internal, "internal error: cannot read '{}' in an op's schema", text);
}

/// The text between `open` at the front and `close` at the back.
std::string_view between(std::string_view text, char open, char close) {
  if (text.size() < 2 || text.front() != open || text.back() != close) {
    reject(text);
  }
  return text.substr(1, text.size() - 2);
}

/// Splits at the commas that are outside brackets.
std::vector<std::string_view> items_of(std::string_view list) {
  std::vector<std::string_view> items;
  std::size_t start = 0;
  bool in_brackets = false;
  for (std::size_t at = 0; start < list.size(); ++at) {
    if (at == list.size() || (list[at] == ',' && !in_brackets)) {
      items.push_back(list.substr(start, at - start));
      start = list.find_first_not_of(' ', at + 1);
    } else if (list[at] == '[' || list[at] == ']') {
      in_brackets = list[at] == '[';
    }
  }
  return items;
}

template <class Number>
Number parse_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{} || end != text.end()) {
    reject(text);
  }
  return number;
}

Argument parse_default(std::string_view text, Kind kind) {
  if (text == "None") {
    return None{};
  }
  if (text == "True" || text == "False") {
    return text == "True";
  }
  if (const auto dtype = parse_dtype(text)) {
    return *dtype;
  }
  if (text.starts_with('\'') || text.starts_with('"')) {
    return std::string(between(text, text.front(), text.front()));
  }
  if (kind == Kind::integers || kind == Kind::axes) {
    Shape values;
    for (const auto item : items_of(text.starts_with('[') ? between(text, '[', ']') : text)) {
      values.emplace_back(parse_number<std::int64_t>(item));
    }
    return values;
  }
  if (kind == Kind::real || text.find_first_not_of("-0123456789") != absent) {
    return parse_number<double>(text);
  }
  return SymInt(parse_number<std::int64_t>(text));
}

/// Reads "axis[]? dim=None".
Parameter parse_parameter(std::string_view text, bool keyword_only) {
  const std::size_t space = text.find(' ');
  const std::size_t equals = text.find('=');
  std::string_view spelling = text.substr(0, space);
  const bool accepts_none = spelling.ends_with('?');
  spelling.remove_suffix(accepts_none ? 1 : 0);
  const auto* found = std::ranges::find(kind_spellings, spelling);
  if (space == absent || found == kind_spellings.end()) {
    reject(text);
  }

  Parameter parameter{.name = std::string(text.substr(0, equals).substr(space + 1)),
                      .kind = static_cast<Kind>(found - kind_spellings.begin()),
                      .accepts_none = accepts_none,
                      .keyword_only = keyword_only};
  if (equals != absent) {
    parameter.default_value = parse_default(text.substr(equals + 1), parameter.kind);
  }
  return parameter;
}

}  // namespace

OpInfo parse_row(const OpRow& row) {
  constexpr std::string_view arrow = " -> ";
  const std::string_view schema = row.schema;
  const std::size_t name_end = schema.find('(');
  const std::size_t call_end = schema.find(arrow);
  if (call_end == absent || name_end > call_end) {
    reject(schema);
  }

  OpInfo op{.name = std::string(schema.substr(0, name_end)),
            .schema = row.schema,
            .rule = row.rule,
            .traits = row.traits};
  bool keyword_only = false;
  for (const auto item :
       items_of(between(schema.substr(name_end, call_end - name_end), '(', ')'))) {
    if (item == "*") {
      keyword_only = true;
    } else {
      op.parameters.push_back(parse_parameter(item, keyword_only));
    }
  }

  const std::string_view result = schema.substr(call_end + arrow.size());
  op.returns_list = result == "Tensor[]";
  if (result != "Tensor" && !op.returns_list) {
    for (const auto item : items_of(between(result, '(', ')'))) {
      op.result_names.push_back(parse_parameter(item, false).name);
    }
  }
  return op;
}

std::string spelling_of(const Parameter& parameter) {
  const std::string_view kind = kind_spellings.at(static_cast<std::size_t>(parameter.kind));
  return fmt::format("{}{}", kind, parameter.accepts_none ? "?" : "");
}

}  // namespace frit::ir
