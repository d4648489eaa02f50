#include "ir/format/graph_json.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <random>

#include "ir/format/graph_dot.h"
#include "ir/format/graph_text.h"
#include "ir/format/size_text.h"
#include "ir/graph/verify.h"
#include "support/files.h"

namespace frit::ir {
namespace {

std::string gate_text() {
  return testing::contents_of(testing::fixture("graphs/gate.json"));
}

std::string replaced(std::string text, std::string_view old, std::string_view with) {
  REQUIRE(text.find(old) != std::string::npos);
  for (auto at = text.find(old); at != std::string::npos; at = text.find(old, at + with.size())) {
    text.replace(at, old.size(), with);
  }
  return text;
}

std::string repeated(std::string_view text, int times) {
  std::string all;
  for (int time = 0; time < times; ++time) {
    all += text;
  }
  return all;
}

void check_refused(const std::string& text, std::string_view part) {
  try {
    from_json(text);
    FAIL_CHECK("not refused: ", part);
  } catch (const Error& error) {
    const std::string message = error.what();
    CAPTURE(message);
    CHECK(error.kind() != Error::Kind::internal);
    CHECK(message.find(part) != std::string::npos);
  }
}

void check_edit_refused(std::string_view old, std::string_view with, std::string_view part) {
  check_refused(replaced(gate_text(), old, with), part);
}

SavedGraph round_trip(const SavedGraph& saved) {
  const std::string text = to_json(saved);
  SavedGraph loaded = from_json(text);
  CHECK(to_json(loaded) == text);
  CHECK(loaded.symbols == saved.symbols);
  CHECK(loaded.guards == saved.guards);
  return loaded;
}

template <class... Given>
ValueId add(Graph& graph, std::string_view op, const Given&... given) {
  return graph.add_call(make_call<ValueId>(op, given...)).front();
}

SymInt random_size(std::mt19937& engine, int depth) {
  if (depth == 0) {
    const int leaf = static_cast<int>(engine() % 12);
    return leaf < 6 ? SymInt::symbol(leaf % 3, leaf % 3 == 2) : SymInt(leaf - 8);
  }
  const SymInt left = random_size(engine, depth - 1);
  const SymInt right = random_size(engine, depth - 1);
  const SymInt divisor = max(right, 1);
  const Shape choices{
      left + right,       left - right,     left * right,    floor_div(left, divisor),
      mod(left, divisor), min(left, right), max(left, right)};
  return choices[engine() % choices.size()];
}

SymbolNames three_symbols() {
  return {{"s0", SymInt::symbol(0)}, {"s1", SymInt::symbol(1)}, {"s2", SymInt::symbol(2, true)}};
}

TEST_CASE("graph json: a file written by hand loads, and prints as text") {
  const SavedGraph saved = from_json(gate_text());
  CHECK(to_string(saved.graph) == R"(x: f32[s0, 6] = placeholder("x")
scale: f32[3] = placeholder("scale")
%2: (f32[s0, 3], f32[s0, 3]) = unsafe_chunk(x, chunks=2, dim=-1)  # view of x
%3: f32[s0, 3] = silu(%2[0])
%4: f32[s0, 3] = mul(%3, %2[1])
%5: f32[s0, 3] = mul(%4, scale)
%6: f64[] = number(value=0.5)
%7: f32[s0, 3] = add(%5, %6)
output(%7, %2[1])
)");
  REQUIRE(saved.guards.size() == 1);
  CHECK(spell(saved.guards[0]) == "s0 <= 4096");
  CHECK(to_string(round_trip(saved).graph) == to_string(saved.graph));
}

TEST_CASE("graph json: the documented example is the fixture") {
  const std::string page = testing::contents_of(testing::fixture("../../docs/graph-format.md"));
  CHECK(page.find(gate_text()) != std::string::npos);
}

TEST_CASE("graph json: a byte-order mark, CRLF, other key orders and non-ASCII names load") {
  const std::string expected = to_json(from_json(gate_text()));
  CHECK(to_json(from_json("\xEF\xBB\xBF" + replaced(gate_text(), "\n", "\r\n"))) == expected);
  CHECK(to_json(from_json(replaced(gate_text(), R"("chunks": 2, "dim": -1)",
                                   R"("dim": -1, "chunks": 2)"))) == expected);
  CHECK(to_json(from_json(replaced(replaced(gate_text(), "rows", "行"), "halves", "Hälften"))) ==
        expected);
}

TEST_CASE("graph json: numbers keep their bits and their kind") {
  using Limits = std::numeric_limits<double>;
  const std::vector<Argument> values{-0.0,
                                     1.0,
                                     0.1,
                                     1e16,
                                     1e300,
                                     Limits::denorm_min(),
                                     Limits::max(),
                                     Limits::infinity(),
                                     -Limits::infinity(),
                                     Limits::quiet_NaN(),
                                     -Limits::quiet_NaN(),
                                     std::bit_cast<double>(0x7ff8000000000123),
                                     SymInt(1),
                                     SymInt(INT64_MAX),
                                     SymInt(INT64_MIN),
                                     true};
  SavedGraph saved;
  for (const Argument& value : values) {
    add(saved.graph, "number", value);
  }
  saved.graph.add_output({});
  const SavedGraph loaded = round_trip(saved);
  for (std::size_t index = 0; index < values.size(); ++index) {
    const Argument& value = loaded.graph.nodes()[index].call.arguments.at(0);
    CHECK(identical(value, values[index]));
    if (const double* real = std::get_if<double>(&value)) {
      CHECK(std::bit_cast<std::uint64_t>(*real) ==
            std::bit_cast<std::uint64_t>(std::get<double>(values[index])));
    }
  }
}

TEST_CASE("graph json: layouts, symbols, guards, lists and writes round-trip") {
  SymbolScope scope;
  const SymInt rows = scope.make_symbol(5);
  const SymInt other_rows = scope.make_symbol(5);
  const SymInt shift = scope.make_symbol(-2, true);
  SavedGraph saved{Graph(), {{5}, {5}, {-2, true}}};
  Graph& graph = saved.graph;
  const TensorType transposed{DType::f32, {rows, 4}, {1, rows + 3}, 7};
  const ValueId x = graph.add_placeholder("x", transposed);
  const ValueId y = graph.add_placeholder("x", TensorType::contiguous(DType::f16, {other_rows, 4}));
  const ValueId early = add(graph, "neg", y);
  const ValueId late = graph.add_placeholder("", TensorType::number(DType::f64));
  const ValueId sum = add(graph, "mul", add(graph, "add", x, early), late);
  const ValueId joined = add(graph, "cat", std::vector{sum, x}, 0);
  const ValueId tail = add(graph, "slice", joined, 0, shift, None{}, 2);
  const ValueId total = add(graph, "sum", tail, Axes{0, -1}, true, DType::f64);
  graph.add_output({total, add(graph, "copy_", y, sum), x});
  saved.guards = scope.guards();

  const Graph loaded = round_trip(saved).graph;
  verify(loaded);
  REQUIRE(loaded.inputs().size() == 3);
  for (std::size_t index = 0; index < 3; ++index) {
    CHECK(loaded.type_of(loaded.inputs()[index]) == graph.type_of(graph.inputs()[index]));
    CHECK(loaded.node_of(loaded.inputs()[index]).name == graph.node_of(graph.inputs()[index]).name);
  }
  CHECK(to_string(loaded).find("# writes %1") != std::string::npos);
}

TEST_CASE("graph forms: users' text stays text") {
  const std::string name = "a\"]; b -> c [x=\"\\N&lt;\n%9 = größe";
  SavedGraph saved;
  const ValueId x = saved.graph.add_placeholder(name, TensorType::contiguous(DType::f32, {}));
  saved.graph.add_output(saved.graph.add_call(make_call<ValueId>("neg", x), name));
  const Graph loaded = round_trip(saved).graph;
  CHECK(loaded.nodes()[0].name == name);
  CHECK(loaded.nodes()[1].source == name);
  CHECK(std::ranges::count(to_string(loaded), '\n') == 3);

  std::string outside_strings;
  bool in_string = false;
  const std::string dot = to_dot(loaded);
  for (std::size_t at = 0; at < dot.size(); at += dot[at] == '\\' ? 2 : 1) {
    in_string = in_string != (dot[at] == '"');
    outside_strings += in_string ? "" : dot.substr(at, 1);
  }
  CHECK(outside_strings.find("n0 -> n1") != std::string::npos);
  CHECK(outside_strings.find("b -> c") == std::string::npos);
  CHECK(dot.find("&lt;") == std::string::npos);
}

TEST_CASE("graph json: faults are refused with their place") {
  check_edit_refused(R"("format": 1)", R"("format": 2, "new": 0)", "reads format 1, not 2");
  check_edit_refused("\"comment\"", "\"remark\"", "top level: unknown key \"remark\"");
  check_edit_refused("silu", "sulu", "nodes[1].op: unknown op \"sulu\"");
  check_edit_refused("silu", "prim.exp", "nodes[1].op: prim.exp checks nothing");
  check_edit_refused(R"("input": "gate")", R"("input": "y")", "nodes[2].args.input: \"y\" is not");
  check_edit_refused(R"("input": "gate")", R"("input": "gated")", "no cycles");
  check_edit_refused(R"("input": "gate")", R"("input": null)", "nodes[2]: mul");
  check_edit_refused(R"("chunks": 2, )", "", "nodes[0].args: \"chunks\" is missing");
  check_edit_refused("\"dim\"", "\"axis\"", "no parameter \"axis\" in unsafe_chunk(");
  check_edit_refused(R"("chunks": 2)", R"("chunks": 0)", "nodes[0]: unsafe_chunk: chunks must");
  check_edit_refused(R"("chunks": 2)", R"("chunks": 2.5)", "nodes[0]: unsafe_chunk");
  check_edit_refused(R"("chunks": 2)", R"("chunks": 2, "chunks": 3)",
                     "args.chunks: the key appears");
  check_edit_refused("0.5", "9223372036854775808", "nodes[4].args.other: 9223372036854775808 does");
  check_edit_refused("0.5", "-99999999999999999999", "does not fit");
  check_edit_refused("[3]", "[4]", "nodes[3]: mul");
  check_edit_refused("[3]", "[-3]", "inputs[1]: no tensor can have");
  check_edit_refused("[3]", "[4294967296, 4294967296]", "inputs[1]: ");
  check_edit_refused("[3]", R"([3], "strides": [])", "1 sizes but 0 strides");
  check_edit_refused("[3]", R"([3], "number": true)", "inputs[1]: a number is");
  check_edit_refused(R"("rows", 3])", R"("rows", 4])", "results[0]: says f32[s0, 4], but the op");
  check_edit_refused(R"("f32", "sizes": [3])", R"("f33", "sizes": [3])",
                     "inputs[1].dtype: unknown");
  check_edit_refused(R"("id": "gated")", R"("id": "gate")",
                     "nodes[2].id: \"gate\" is defined twice");
  for (const char* reference : {"halves", "halves[2]", "halves[", "halves[-1]", "halves[0]x"}) {
    check_edit_refused("halves[0]", reference, "one of the node's 2 results");
  }
  check_edit_refused("rows <= 4096", "rows > 4096", "guards[0]: \"rows > 4096\" does not hold");
  check_edit_refused("rows <= 4096", "cols <= 1", "no symbol is named \"cols\" at character 1");
  check_edit_refused(R"("example": 2)", R"("example": -2)", "symbols[0]: the example is -2");
  check_refused(gate_text() + '\0' + "more", "NUL");
  check_refused("[]", "expected an object");
}

TEST_CASE("graph json: every truncation is refused") {
  const std::string text = gate_text();
  for (std::size_t length = 0; length < text.rfind('}'); ++length) {
    check_refused(text.substr(0, length), "not valid JSON");
  }
}

TEST_CASE("graph json: limits") {
  check_refused(repeated("[", 100000), "nests more than 64");
  check_refused(std::string((64 << 20) + 1, ' '), "the limit is 67108864");
  check_edit_refused("[3]", "[" + repeated("1, ", 64) + "3]", "has 65 elements; the limit is 64");
  check_edit_refused("4096", repeated("(", 10000), "nests more than 64");
  check_edit_refused("4096", repeated("-", 10000) + "rows", "nests more than 64");
  check_edit_refused("4096", repeated("rows * ", 5000) + "1", "more than 4096 factors");
}

TEST_CASE("size text: operators follow Python") {
  const auto value_of = [](std::string_view text) {
    return evaluate(parse_size(text, three_symbols()), std::vector<std::int64_t>{7, 2, -3});
  };
  CHECK(value_of("1 + 2*s0 - s1 - 3") == 10);
  CHECK(value_of("-s0 // 2") == -4);
  CHECK(value_of("s0 // s1 * 2") == 6);
  CHECK(value_of("s2 % 5") == 2);
  CHECK(value_of("max(s2, min(s0, -(s1 - 1)))") == -1);
  CHECK(value_of("-9223372036854775808") == INT64_MIN);
  for (const char* text : {"", "s0 / 2", "s0 // 0", "1 +", "(1", "min(1)", "2 s0", "1.5"}) {
    CHECK_THROWS_AS(value_of(text), Error);
  }
}

TEST_CASE("size text: a size keeps its value through its spelling") {
  std::mt19937 engine(1);
  for (int trial = 0; trial < 300; ++trial) {
    const SymInt size = random_size(engine, 1 + trial % 3);
    const std::string text = spell(size);
    CAPTURE(text);
    const SymInt parsed = parse_size(text, three_symbols());
    CHECK(spell(parsed) == text);
    for (int point = 0; point < 8; ++point) {
      const std::vector<std::int64_t> symbols{point, (point * 3) % 7, 4 - point};
      CHECK(evaluate(parsed, symbols) == evaluate(size, symbols));
    }
  }
}

}  // namespace
}  // namespace frit::ir
