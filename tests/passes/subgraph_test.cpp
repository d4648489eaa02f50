// Calls that have graphs as arguments, from the IR through the passes to files.

#include <doctest/doctest.h>

#include "ir/format/graph_json.h"
#include "ir/format/graph_text.h"
#include "ir/graph/equality.h"
#include "ir/graph/verify.h"
#include "ir/ops/schema.h"
#include "passes/graph/simplify.h"
#include "support/graphs.h"

namespace frit::passes {
namespace {

using doctest::Contains;
using ir::Graph;
using ir::Subgraph;
using ir::TensorType;
using ir::ValueId;
using testing::ops_of;

std::vector<TensorType> invoke_rule(const Subgraph& body, const std::vector<TensorType>& operands) {
  if (operands != body.input_types()) {
    fail(Error::Kind::shape, "the operands do not have the types of the body's inputs");
  }
  return body.output_types();
}

ir::Op find_test_op(std::string_view name) {
  static const ir::OpInfo invoke =
      ir::parse_row({"invoke(Graph body, Tensor[] operands) -> Tensor[]", ir::rule<invoke_rule>});
  return name == invoke.name ? &invoke : ir::find_op(name);
}

struct Writer : testing::GraphWriter {
  explicit Writer(Graph::Form form = Graph::Form::traced) : GraphWriter(form) {}

  std::vector<ValueId> invoke(const Subgraph& body, ValueId operand) {
    ir::Call<ValueId> call{find_test_op("invoke")};
    call.push(body);
    call.push(std::vector{operand});
    return graph.add_call(call);
  }

  Subgraph as_body(std::vector<ValueId> outputs) {
    return Subgraph(std::make_shared<Graph>(finish(std::move(outputs))));
  }
};

/// x -> (op(x), x)
Subgraph body_of(std::string_view op, const ir::Shape& sizes = {3}, DType dtype = DType::f32) {
  Writer make;
  const ValueId x = make.input(sizes, dtype);
  return make.as_body({make(op, x), x});
}

Subgraph wrapped(const Subgraph& body) {
  Writer make;
  return make.as_body(make.invoke(body, make.input_of(body.input_types().front())));
}

TEST_CASE("a rule sees the signature of a graph") {
  Writer make;
  CHECK(make.invoke(body_of("exp"), make.input({3})).size() == 2);
  CHECK_THROWS_WITH(make.invoke(body_of("exp"), make.input({4})), Contains("invoke: the operands"));
}

TEST_CASE("a graph prints below its call") {
  CHECK(to_string(wrapped(body_of("exp")).graph()) ==
        "x: f32[3] = placeholder(\"x\")\n"
        "%1: (f32[3], f32[3]) = invoke(body=<graph>, operands=[x])\n"
        "  body:\n"
        "    x: f32[3] = placeholder(\"x\")\n"
        "    %1: f32[3] = exp(x)\n"
        "    output(%1, x)\n"
        "output(%1[0], %1[1])\n");
}

TEST_CASE("the verifier looks inside graphs") {
  CHECK_NOTHROW(ir::verify(wrapped(body_of("prim.exp")).graph()));
  CHECK_THROWS_WITH(ir::verify(wrapped(wrapped(body_of("prim.exp", {3}, DType::i32))).graph()),
                    Contains("(prim.exp)"));
}

TEST_CASE("calls merge if their graphs are identical, and keep all of their results") {
  Writer make(Graph::Form::functional);
  const ValueId x = make.input({3});
  const auto first = make.invoke(body_of("exp"), x);
  const auto same = make.invoke(body_of("exp"), x);
  const auto other = make.invoke(body_of("log"), x);
  const Graph simpler = simplify(make.finish({first[0], same[1], other[0]}));
  CHECK(ops_of(simpler) == "invoke invoke");
  CHECK(simpler.outputs() == std::vector<ValueId>{{1, 0}, {1, 1}, {2, 0}});
  CHECK(simpler.nodes()[2].call.get<Subgraph>(0) == body_of("log"));
  CHECK(body_of("log") != body_of("log", {4}));
}

TEST_CASE("an unused call stays only if its graph may raise") {
  Writer checking;
  const ValueId index = checking.input({3}, DType::i64);
  const Subgraph checks =
      checking.as_body({checking("prim.check", index, checking("prim.eq", index, index), "never")});
  Writer make(Graph::Form::functional);
  const ValueId x = make.input({3}, DType::i64);
  make.invoke(wrapped(body_of("neg", {3}, DType::i64)), x);
  make.invoke(wrapped(checks), x);
  const Graph simpler = simplify(make.finish({x}));
  REQUIRE(ops_of(simpler) == "invoke");
  CHECK(simpler.nodes()[1].call.get<Subgraph>(0) == wrapped(checks));
}

TEST_CASE("nested graphs survive a trip through a file, down to the limit") {
  ir::SymbolScope scope;
  Subgraph body = body_of("exp", {scope.make_symbol(3), 2});
  for (int depth = 1; depth < Subgraph::max_depth; ++depth) {
    body = wrapped(body);
  }
  CHECK_THROWS_WITH(wrapped(body), "graphs are nested more than 12 deep");

  Writer make;
  const auto results = make.invoke(body, make.input_of(body.input_types().front()));
  const std::string text = to_json(ir::SavedGraph{make.finish(results), {{3}}});
  const ir::SavedGraph loaded = ir::from_json(text, find_test_op);
  CHECK(to_string(loaded.graph) == to_string(make.graph));
  CHECK(to_json(loaded) == text);
}

TEST_CASE("a file's nested graphs are checked") {
  const std::string input = R"("inputs": [{"id": "x", "dtype": "f32", "sizes": [3]}])";
  const auto calling = [&](const std::string& body) {
    return input + R"(, "nodes": [{"id": "y", "op": "invoke", "args": {"body": {)" + body +
           R"(}, "operands": ["x"]}}], "outputs": ["y[0]"])";
  };
  const auto load = [](const std::string& members) {
    return ir::from_json(R"({"format": 1, )" + members + "}", find_test_op);
  };
  std::string nested = input + R"(, "nodes": [], "outputs": ["x"])";
  CHECK_NOTHROW(load(calling(nested)));
  CHECK_THROWS_WITH(load(calling(R"("inputs": [], "nodes": [], "outputs": ["x"])")),
                    Contains(R"(nodes[0].args.body.outputs[0]: "x" is not an input)"));
  CHECK_THROWS_WITH(load(calling(nested + R"(, "symbols": [])")), Contains("symbols"));
  for (int depth = 0; depth <= Subgraph::max_depth; ++depth) {
    nested = calling(nested);
  }
  CHECK_THROWS_WITH(load(nested), Contains("graphs are nested more than 12 deep"));
}

}  // namespace
}  // namespace frit::passes
