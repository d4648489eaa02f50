#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <limits>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "ir/base/dtypes.h"
#include "ir/base/environment.h"
#include "ir/format/graph_json.h"
#include "ir/format/interface.h"
#include "ir/format/json.h"
#include "ir/format/size_text.h"
#include "ir/format/value_names.h"
#include "ir/ops/names.h"
#include "ir/ops/primitives/primitives.h"

namespace frit::ir {
namespace {

constexpr std::int64_t newest_format = 1;
constexpr std::size_t max_symbols = 10'000;
constexpr std::size_t max_guards = 10'000;
constexpr std::size_t max_values = 250'000;
constexpr std::size_t max_axes = 2'000'000;

/// Runs `work`, and puts the place in front of any error's message.
template <class Work>
auto at_place(const Json& json, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", json.place(), error.what());
  }
}

void check_limit(std::size_t count, std::size_t limit, std::string_view what) {
  if (count > limit) {
    fail(Error::Kind::resource, "{} number more than {}", what, limit);
  }
}

std::vector<Json> optional_elements(const Json& parent, const std::string& key, std::size_t limit) {
  const std::optional<Json> array = parent.find(key);
  return array ? array->elements(limit) : std::vector<Json>();
}

bool optional_flag(const Json& parent, const std::string& key) {
  const std::optional<Json> flag = parent.find(key);
  return flag && flag->boolean();
}

DType read_dtype(const Json& json) {
  const std::optional<DType> dtype = parse_dtype(json.text());
  if (!dtype) {
    json.refuse(fmt::format("unknown dtype {}", excerpt(json.text())));
  }
  return *dtype;
}

/// The floats that JSON has no number for.
std::optional<double> read_special_real(const Json& json) {
  if (json.kind() != Json::Kind::text) {
    return std::nullopt;
  }
  const std::string_view text = json.text();
  if (text == "inf" || text == "-inf") {
    return (text == "inf" ? 1 : -1) * std::numeric_limits<double>::infinity();
  }
  if (text == "nan") {
    return std::numeric_limits<double>::quiet_NaN();
  }
  if (!text.starts_with("nan:")) {
    return std::nullopt;
  }
  std::uint64_t bits = 0;
  const char* end = std::from_chars(text.begin() + 4, text.end(), bits, 16).ptr;
  if (end != text.end() || !std::isnan(std::bit_cast<double>(bits))) {
    json.refuse(fmt::format("{} does not give the bits of a NaN", excerpt(text)));
  }
  return std::bit_cast<double>(bits);
}

Op read_op(const Json& json, OpFinder find) {
  const Op op = find(json.text());
  if (op == nullptr) {
    json.refuse(fmt::format("unknown op {}", excerpt(json.text())));
  }
  const prim::Role role = op->traits.role;
  if (op->is_primitive() && role != prim::Role::control_flow && role != prim::Role::transform) {
    json.refuse(fmt::format("{} checks nothing, so files may not use it", op->name));
  }
  return op;
}

Shape examples_of(Shape sizes) {
  std::ranges::transform(sizes, sizes.begin(), example_of);
  return sizes;
}

/// The rules of views add and negate strides freely.
void check_reach(const TensorType& type) {
  const auto magnitude = [](const SymInt& value) {
    return std::fabs(static_cast<double>(example_of(value)));
  };
  double elements = magnitude(type.offset);
  for (std::int64_t axis = 0; axis < type.rank(); ++axis) {
    elements += magnitude(type.strides[axis]) * std::max(magnitude(type.sizes[axis]) - 1, 1.0);
  }
  if (elements * static_cast<double>(size_of(type.dtype)) >= 0x1p63) {
    fail(Error::Kind::format, "no tensor can have the strides {} and the offset {}",
         to_string(examples_of(type.strides)), example_of(type.offset));
  }
}

void check_input_type(const TensorType& type) {
  if (type.strides.size() != type.sizes.size()) {
    fail(Error::Kind::format, "there are {} sizes but {} strides", type.sizes.size(),
         type.strides.size());
  }
  auto bytes = static_cast<std::int64_t>(size_of(type.dtype));
  for (const SymInt& size : type.sizes) {
    const std::int64_t example = example_of(size);
    if (example < 0 || __builtin_mul_overflow(bytes, std::max<std::int64_t>(example, 1), &bytes)) {
      fail(Error::Kind::format, "no tensor can have the sizes {}",
           to_string(examples_of(type.sizes)));
    }
  }
  check_reach(type);
  constexpr std::array numbers{DType::boolean, DType::i64, DType::f64, DType::c128};
  if (type.is_number && (type.rank() != 0 || std::ranges::count(numbers, type.dtype) == 0)) {
    fail(Error::Kind::format, "a number is a bool, i64, f64 or c128 of rank 0, not {}",
         to_string(type));
  }
}

Names read_names(const Json& holder, std::int64_t rank) {
  const std::optional<Json> json = holder.find("names");
  if (!json) {
    return {};
  }
  Names names;
  for (const Json& name : json->elements(max_rank)) {
    names.push_back(name.kind() == Json::Kind::null ? "" : name.text());
  }
  return at_place(*json, [&] { return checked_names(names, rank); });
}

std::ptrdiff_t count_keys(const Json& json, std::initializer_list<const char*> keys) {
  return std::ranges::count_if(keys, [&](const char* key) { return json.find(key).has_value(); });
}

std::optional<Interface::Weight> read_weight(const Json& input) {
  if (count_keys(input, {"weight", "start"}) == 0) {
    return std::nullopt;
  }
  Interface::Weight weight{input.at("weight").text()};
  if (const std::optional<Json> start = input.find("start")) {
    weight.start = start->integer();
  }
  return weight;
}

/// Checks that a placeholder has a type which its source can give.
void check_source(const Json& json, const Interface::Input& input, const TensorType& type) {
  if (count_keys(json, {"value", "weight", "random"}) > 1) {
    json.refuse("an input has at most one of value, weight and random");
  }
  const auto is_number = [&](DType dtype) { return type.is_number && type.dtype == dtype; };
  if (input.value && !(is_number(DType::f64) && std::holds_alternative<double>(*input.value))) {
    json.refuse("only an f64 number has both an id and a value, and that value is a float");
  }
  if (input.is_random_key && !is_number(DType::i64)) {
    json.refuse("a random key is an i64 number");
  }
  if (input.is_flow_key && !input.is_random_key) {
    json.refuse("only a random key has flow");
  }
  const bool is_static = std::ranges::all_of(type.sizes, &SymInt::is_constant) &&
                         std::ranges::all_of(type.strides, &SymInt::is_constant);
  if (input.weight && (!is_static || type.offset != 0)) {
    json.refuse("a weight has constant sizes and strides, and no offset");
  }
}

class Reader {
 public:
  explicit Reader(OpFinder find) : find_op_(find) {}

  SavedGraph read(const Json& root) && {
    const std::int64_t format = root.at("format").integer();
    if (format != newest_format) {
      fail(Error::Kind::unsupported, "format: this version of frit reads format {}, not {}",
           newest_format, format);
    }
    root.allow_only({"format", "comment", "symbols", "guards", "exact_layouts", "fixed_layouts",
                     "isolated_writes", "inputs", "nodes", "outputs", "returns"});
    saved_.exact_layouts = scope_.exact_layouts = optional_flag(root, "exact_layouts");
    interface_.fixed_layouts = optional_flag(root, "fixed_layouts");
    interface_.isolated_writes = optional_flag(root, "isolated_writes");

    for (const Json& symbol : optional_elements(root, "symbols", max_symbols)) {
      read_symbol(symbol);
    }
    // Inputs come before guards, which would merge the symbols that they must each give a value.
    for (const Json& input : root.at("inputs").elements(max_values)) {
      interface_.inputs.push_back(input.find("id") ? read_input(input) : read_plain_input(input));
    }
    for (const Json& guard : optional_elements(root, "guards", max_guards)) {
      read_guard(guard);
    }
    read_nodes_and_outputs(root);
    if (const std::optional<Json> returns = root.find("returns")) {
      interface_.returns = read_result(*returns);
    }
    saved_.guards = scope_.guards();
    saved_.interface = std::make_shared<Interface>(std::move(interface_));
    return std::move(saved_);
  }

 private:
  void read_symbol(const Json& json) {
    json.allow_only({"name", "example", "signed"});
    const Json name = json.at("name");
    const SavedSymbol symbol{json.at("example").integer(), optional_flag(json, "signed")};
    if (!is_symbol_name(name.text())) {
      name.refuse(fmt::format("{} cannot name a symbol", excerpt(name.text())));
    }
    if (symbol.example < 0 && !symbol.may_be_negative) {
      json.refuse(fmt::format("the example is {}, but the symbol is not signed", symbol.example));
    }
    const SymInt variable = scope_.make_symbol(symbol.example, symbol.may_be_negative);
    if (!symbols_.emplace(name.text(), variable).second) {
      name.refuse(fmt::format("{} is defined twice", excerpt(name.text())));
    }
    saved_.symbols.push_back(symbol);
  }

  void read_guard(const Json& json) {
    const bool has_source = json.kind() == Json::Kind::object;
    if (has_source) {
      json.allow_only({"guard", "source"});
    }
    const std::string text = (has_source ? json.at("guard") : json).text();
    const std::string source = has_source ? json.at("source").text() : "";
    at_place(json, [&] {
      const Guard guard = parse_guard(text, symbols_);
      if (!guard.holds(scope_.examples())) {
        fail(Error::Kind::format, "{} does not hold for the examples", excerpt(text));
      }
      scope_.assume(guard);
      if (has_source) {
        interface_.guard_sources.emplace_back(guard, source);
      }
    });
  }

  [[nodiscard]] SymInt read_size(const Json& json) const {
    if (json.kind() != Json::Kind::text) {
      return json.integer();
    }
    return at_place(json, [&] { return parse_size(json.text(), symbols_); });
  }

  [[nodiscard]] Shape read_sizes(const Json& json, std::size_t limit = max_rank) const {
    Shape sizes;
    for (const Json& size : json.elements(limit)) {
      sizes.push_back(read_size(size));
    }
    return sizes;
  }

  [[nodiscard]] std::optional<Argument> read_plain_value(const Json& holder) const {
    if (const std::optional<Json> text = holder.find("text")) {
      return text->text();
    }
    const std::optional<Json> value = holder.find("value");
    if (!value) {
      return std::nullopt;
    }
    return value->kind() == Json::Kind::null ? None{} : read_number(*value);
  }

  [[nodiscard]] Interface::Input read_plain_input(const Json& json) const {
    if (count_keys(json, {"value", "text"}) != 1 || json.find("dtype")) {
      json.refuse(R"("id" is missing; only an input with one of "value" and "text" needs none)");
    }
    json.allow_only({"name", "value", "text", "comment"});
    return {.name = json.at("name").text(), .value = read_plain_value(json)};
  }

  Interface::Input read_input(const Json& json) {
    json.allow_only({"id", "name", "dtype", "sizes", "names", "strides", "offset", "number",
                     "value", "weight", "start", "random", "flow", "comment"});
    const DType dtype = read_dtype(json.at("dtype"));
    const Shape sizes = read_sizes(json.at("sizes"));
    TensorType type = at_place(json, [&] { return TensorType::contiguous(dtype, sizes); });
    if (const std::optional<Json> strides = json.find("strides")) {
      type.strides = read_sizes(*strides);
    }
    if (const std::optional<Json> offset = json.find("offset")) {
      type.offset = read_size(*offset);
    }
    type.names = read_names(json, type.rank());
    type.is_number = optional_flag(json, "number");
    at_place(json, [&] { check_input_type(type); });

    const Json id = json.at("id");
    Interface::Input input{json.find("name").value_or(id).text(),
                           saved_.graph.inputs().size(),
                           read_plain_value(json),
                           read_weight(json),
                           optional_flag(json, "random"),
                           optional_flag(json, "flow")};
    check_source(json, input, type);
    saved_.graph.add_placeholder(input.name, std::move(type));
    define(id);
    return input;
  }

  /// Recurses no deeper than JSON may nest.
  [[nodiscard]] Interface::Result read_result(const Json& json) const {
    using enum Interface::Result::Kind;
    json.allow_only({"name", "output", "value", "text", "tuple", "list", "dict"});
    if (count_keys(json, {"output", "value", "text", "tuple", "list", "dict"}) != 1) {
      json.refuse("a result has exactly one of output, value, text, tuple, list and dict");
    }
    const std::optional<Json> name = json.find("name");
    Interface::Result result{.name = name ? name->text() : ""};
    if (const std::optional<Json> position = json.find("output")) {
      result.kind = output;
      result.output = position->integer();
      if (result.output >= saved_.graph.outputs().size()) {
        position->refuse(fmt::format("is {}, but the graph has {} outputs", position->integer(),
                                     saved_.graph.outputs().size()));
      }
    } else if (std::optional<Argument> plain = read_plain_value(json)) {
      result.kind = value;
      result.value = std::move(*plain);
    }
    for (const auto& [key, kind] : {std::pair{"tuple", tuple}, {"list", list}, {"dict", dict}}) {
      if (const std::optional<Json> items = json.find(key)) {
        result.kind = kind;
        result.items = read_items(*items, kind == dict);
      }
    }
    return result;
  }

  [[nodiscard]] std::vector<Interface::Result> read_items(const Json& json, bool are_keyed) const {
    std::vector<Interface::Result> items;
    std::unordered_set<std::string> keys;
    for (const Json& item : json.elements(max_values)) {
      items.push_back(read_result(item));
      if ((are_keyed || item.find("name")) && !keys.insert(item.at("name").text()).second) {
        item.refuse(fmt::format("{} names two items", excerpt(items.back().name)));
      }
    }
    return items;
  }

  void read_nodes_and_outputs(const Json& json) {
    for (const Json& node : json.at("nodes").elements(max_values)) {
      read_node(node);
    }
    saved_.graph.add_output(read_values(json.at("outputs")));
  }

  /// It has ids of its own, but shares the symbols and the limits on size. This recurses no deeper
  /// than JSON may nest.
  Subgraph read_subgraph(const Json& json) {
    json.allow_only({"inputs", "nodes", "outputs", "comment"});
    Graph outer = std::exchange(saved_.graph, Graph());
    auto outer_nodes = std::exchange(nodes_, {});
    for (const Json& input : json.at("inputs").elements(max_values)) {
      if (count_keys(input, {"value", "weight", "start", "random"}) > 0) {
        input.refuse("an input of a nested graph has no value, weight, start or random");
      }
      read_input(input);
    }
    read_nodes_and_outputs(json);
    const auto inner = std::make_shared<Graph>(std::exchange(saved_.graph, std::move(outer)));
    nodes_ = std::move(outer_nodes);
    return at_place(json, [&] { return Subgraph(inner); });
  }

  void read_node(const Json& json) {
    json.allow_only({"id", "op", "args", "results", "source", "comment"});
    const Call<ValueId> call = read_call(read_op(json.at("op"), find_op_), json.at("args"));
    const std::optional<Json> source = json.find("source");
    add_call(json, call, source ? source->text() : "");
    if (const std::optional<Json> results = json.find("results")) {
      check_results(*results, saved_.graph.nodes().back().types);
    }
    if (const std::optional<Json> id = json.find("id")) {
      define(*id);
    }
  }

  std::vector<ValueId> add_call(const Json& json, Call<ValueId> call, const std::string& source) {
    return at_place(json, [&] {
      complete_arguments(call.op, call.arguments, call.operands.size());
      std::vector<ValueId> results = saved_.graph.add_call(std::move(call), source);
      count_against_limits(saved_.graph.nodes().back().types);
      return results;
    });
  }

  /// What an op infers may be far larger than its text.
  void count_against_limits(const std::vector<TensorType>& results) {
    for (const TensorType& type : results) {
      check_limit(++result_count_, max_values, "the nodes' results in all");
      check_limit(axis_count_ += type.sizes.size(), max_axes, "the axes of all results");
      for (const SymInt& size : type.sizes) {
        check_limit(canonical(size).factor_count(), max_spelled_factors, "the factors of a size");
      }
    }
    check_limit(scope_.guards().size(), max_guards, "the guards, with those that ops need,");
  }

  Call<ValueId> read_call(Op op, const Json& arguments) {
    for (const std::string& name : arguments.keys()) {
      if (std::ranges::count(op->parameters, name, &Parameter::name) == 0) {
        arguments.refuse(fmt::format("there is no parameter {} in {}", excerpt(name), op->schema));
      }
    }
    Call<ValueId> call{op};
    for (const Parameter& parameter : op->parameters) {
      if (const std::optional<Json> given = arguments.find(parameter.name)) {
        push_argument(call, parameter.kind, *given);
      } else if (parameter.default_value) {
        call.push(*parameter.default_value);
      } else {
        arguments.refuse(fmt::format("\"{}\" is missing for {}", parameter.name, op->schema));
      }
    }
    return call;
  }

  /// What this lets through is checked against the schema by `complete_arguments`.
  void push_argument(Call<ValueId>& call, Parameter::Kind kind, const Json& json) {
    using enum Parameter::Kind;
    const bool is_text = json.kind() == Json::Kind::text;
    if (json.kind() == Json::Kind::null) {
      call.push(None{});
    } else if (kind == tensor || (kind == operand && is_text)) {
      call.push(read_value(json));
    } else if (kind == operand) {
      const Call<ValueId> number{op_named("number"), {}, {read_number(json)}};
      call.push(add_call(json, number, {}).front());
    } else if (kind == tensors) {
      call.push(read_values(json));
    } else if (kind == dtype) {
      call.push(read_dtype(json));
    } else if (kind == text) {
      call.push(json.text());
    } else if (kind == graph) {
      call.push(read_subgraph(json));
    } else if (json.kind() == Json::Kind::array) {
      call.push(read_sizes(json, max_values));
    } else {
      call.push(read_number(json));
    }
  }

  [[nodiscard]] Argument read_number(const Json& json) const {
    if (json.kind() == Json::Kind::boolean) {
      return json.boolean();
    }
    if (json.kind() == Json::Kind::real) {
      return json.real();
    }
    if (const std::optional<double> special = read_special_real(json)) {
      return *special;
    }
    return read_size(json);
  }

  /// Sizes are compared at the examples, because equal sizes can have different forms.
  void check_results(const Json& json, const std::vector<TensorType>& inferred) const {
    const std::vector<Json> results = json.elements(max_values);
    if (results.size() != inferred.size()) {
      json.refuse(fmt::format("lists {}, but the op gives {}", results.size(), inferred.size()));
    }
    for (std::size_t index = 0; index < results.size(); ++index) {
      const Json& result = results[index];
      result.allow_only({"dtype", "sizes", "names"});
      TensorType stated{read_dtype(result.at("dtype")), read_sizes(result.at("sizes"))};
      stated.names = read_names(result, stated.rank());
      at_place(result, [&] {
        const TensorType& actual = inferred[index];
        if (stated.dtype != actual.dtype || stated.names != actual.names ||
            examples_of(stated.sizes) != examples_of(actual.sizes)) {
          fail(Error::Kind::format, "says {}, but the op gives {}", to_string(stated),
               to_string(actual));
        }
      });
    }
  }

  /// Names the newest node.
  void define(const Json& id) {
    if (id.text().empty() || id.text().find('[') != std::string::npos) {
      id.refuse(fmt::format("an id is not empty and has no \"[\", unlike {}", excerpt(id.text())));
    }
    if (!nodes_.emplace(id.text(), saved_.graph.nodes().size() - 1).second) {
      id.refuse(fmt::format("{} is defined twice", excerpt(id.text())));
    }
  }

  [[nodiscard]] ValueId read_value(const Json& json) const {
    const std::string& text = json.text();
    const std::string id = text.substr(0, text.find('['));
    const auto found = nodes_.find(id);
    if (found == nodes_.end()) {
      json.refuse(fmt::format("{} is not an input or an earlier node (graphs have no cycles)",
                              excerpt(id)));
    }
    const Node& node = saved_.graph.nodes()[found->second];
    if (text == id && !has_indexed_results(node)) {
      return {found->second, 0};
    }
    std::uint32_t result = 0;
    const std::size_t digits = std::min(id.size() + 1, text.size());
    std::from_chars(text.data() + digits, text.data() + text.size(), result);
    if (text != fmt::format("{}[{}]", id, result) || result >= node.types.size()) {
      json.refuse(fmt::format("{} does not pick one of the node's {} results, as {} would",
                              excerpt(text), node.types.size(), excerpt(id + "[0]")));
    }
    return {found->second, result};
  }

  [[nodiscard]] std::vector<ValueId> read_values(const Json& json) const {
    std::vector<ValueId> values;
    for (const Json& value : json.elements(max_values)) {
      values.push_back(read_value(value));
    }
    return values;
  }

  OpFinder find_op_;
  SymbolScope scope_;
  SavedGraph saved_;
  Interface interface_;
  SymbolNames symbols_;
  std::unordered_map<std::string, std::uint32_t> nodes_;
  std::size_t result_count_ = 0;
  std::size_t axis_count_ = 0;
};

}  // namespace

SavedGraph from_json(std::string_view text, OpFinder find) {
  return in_standard_environment([=] { return Reader(find).read(Json::parse(text)); });
}

}  // namespace frit::ir
