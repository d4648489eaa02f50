// The build writes most of the ops' C++ functions, and they pass their arguments by position. So
// each declaration must agree with its op's row.

#include <doctest/doctest.h>

#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "ir/ops/op.h"

namespace frit {
namespace {

using Kind = ir::Parameter::Kind;

/// As a header spells it.
struct Declared {
  std::string type;
  std::string name;
  std::string default_value;
};

struct Function {
  std::string result;
  std::string name;
  std::vector<Declared> parameters;
};

const std::vector<Function>& generated_functions() {
  static const std::vector<Function> functions = {
#include "op_functions.inc"
  };
  return functions;
}

bool type_suits(std::string type, const ir::Parameter& parameter) {
  static const std::map<Kind, std::set<std::string>> types = {
      {Kind::tensor, {"Tensor"}},
      {Kind::operand, {"Operand", "Tensor", "Scalar"}},
      {Kind::tensors, {"std::vector<Tensor>"}},
      {Kind::integer, {"Size", "std::int64_t"}},
      {Kind::integers, {"Sizes", "PerAxis"}},
      {Kind::axis, {"Dim"}},
      {Kind::axes, {"Dims"}},
      {Kind::real, {"double"}},
      {Kind::literal, {"Scalar"}},
      {Kind::boolean, {"bool"}},
      {Kind::dtype, {"DType"}},
      {Kind::text, {"std::string_view", "std::string"}},
  };
  const std::string optional = "std::optional<";
  if (type.starts_with(optional)) {
    if (!parameter.accepts_none) {
      return false;
    }
    type = type.substr(optional.size(), type.size() - optional.size() - 1);
  }
  return types.at(parameter.kind).contains(type);
}

/// A function may spell out the value that None stands for, or leave a default out.
bool default_suits(const std::string& text, const ir::Parameter& parameter) {
  if (text.empty()) {
    return true;
  }
  if (!parameter.default_value) {
    return false;
  }
  const ir::Argument& value = *parameter.default_value;
  if (const auto* list = std::get_if<ir::Shape>(&value)) {
    std::string spelled;
    for (const ir::SymInt& each : *list) {
      spelled += (spelled.empty() ? "" : ",") + to_string(each);
    }
    return text == spelled || text == "{" + spelled + "}";
  }
  if (const auto* integer = std::get_if<ir::SymInt>(&value)) {
    return *integer == std::stoi(text);
  }
  if (const auto* real = std::get_if<double>(&value)) {
    return *real == std::stod(text);
  }
  if (const auto* flag = std::get_if<bool>(&value)) {
    return text == (*flag ? "true" : "false");
  }
  if (const auto* word = std::get_if<std::string>(&value)) {
    return text == '"' + *word + '"';
  }
  return std::holds_alternative<ir::None>(value);
}

std::string result_of(const ir::OpInfo& op) {
  if (op.result_names.empty()) {
    return op.returns_list ? "std::vector<Tensor>" : "Tensor";
  }
  std::string tuple = "std::tuple<Tensor";
  for (std::size_t more = 1; more < op.result_names.size(); ++more) {
    tuple += ", Tensor";
  }
  return tuple + ">";
}

TEST_CASE("each generated function has the parameters, defaults and results of its op's row") {
  REQUIRE_GT(generated_functions().size(), 200);
  for (const Function& function : generated_functions()) {
    CAPTURE(function.name);
    const bool is_in_place = function.name.ends_with('_');
    const ir::Op op = ir::op_named(function.name.substr(0, function.name.size() - is_in_place));
    CHECK((op->traits.has_in_place_form || !is_in_place));
    CHECK_EQ(function.result, result_of(*op));

    const auto row = std::span(op->parameters).subspan(op->traits.random ? 1 : 0);
    REQUIRE_LE(function.parameters.size(), row.size());
    for (std::size_t index = 0; index < row.size(); ++index) {
      CAPTURE(row[index].name);
      if (index >= function.parameters.size()) {
        CHECK(row[index].default_value.has_value());
        continue;
      }
      const Declared& declared = function.parameters[index];
      CHECK_EQ(declared.name, row[index].name);
      CHECK(type_suits(declared.type, row[index]));
      CHECK(default_suits(declared.default_value, row[index]));
    }
  }
}

}  // namespace
}  // namespace frit
