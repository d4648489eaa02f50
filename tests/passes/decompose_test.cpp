#include "passes/decompositions/decompose.h"

#include <doctest/doctest.h>

#include <algorithm>

#include "ir/graph/verify.h"
#include "passes/decompositions/value.h"

namespace frit::passes {
namespace {

using ir::Graph;
using ir::TensorType;

/// Records `function` on placeholders of these types, and decomposes the graph.
Graph decomposed(const auto& function, const auto&... types) {
  Graph graph(Graph::Form::functional);
  Builder builder(graph, Builder::Mode::record);
  builder.set_source("model.cpp:7");
  graph.add_output({function(builder.placeholder("x", types)...).id()});
  Graph result = decompose(graph);
  ir::verify(result);
  return result;
}

std::int64_t count(const Graph& graph, std::string_view op, DType dtype) {
  return std::ranges::count_if(graph.nodes(), [&](const ir::Node& node) {
    return node.call.op == ir::op_named(op) && node.types[0].dtype == dtype;
  });
}

const TensorType halves = TensorType::contiguous(DType::f16, {4});
const TensorType floats = TensorType::contiguous(DType::f32, {4});

TEST_CASE("decomposition leaves primitives that keep their source line") {
  const Graph graph = decomposed([](const Value& x) { return call("gelu", x); }, floats);
  for (const ir::Node& node : graph.nodes()) {
    if (node.kind == ir::Node::Kind::call) {
      CHECK(node.call.op->is_primitive());
      CHECK(node.source == "model.cpp:7");
    }
  }
}

TEST_CASE("halves are rounded once for each of the user's ops") {
  const auto twice = [](const Value& x) { return call("silu", call("sigmoid", x)); };
  const Graph graph = decomposed(twice, halves);
  CHECK(count(graph, "prim.exp", DType::f32) == 2);
  CHECK(count(graph, "prim.cast", DType::f16) == 2);
}

TEST_CASE("data movement does not widen halves") {
  const Graph graph =
      decomposed([](const Value& x, const Value& mask) { return where(mask, x, 0); }, halves,
                 TensorType::contiguous(DType::boolean, {4}));
  CHECK(count(graph, "prim.select", DType::f16) == 1);
}

TEST_CASE("arithmetic on numbers is done in f64, and its result is a number") {
  const auto decay = [](const Value& beta, const Value& x) { return (1 - beta) * x; };
  const Graph graph =
      decomposed(decay, TensorType::number(DType::f64), TensorType::contiguous(DType::i32, {4}));
  CHECK(count(graph, "prim.sub", DType::f64) == 1);
  CHECK(graph.type_of(graph.outputs()[0]).dtype == DType::f32);
}

TEST_CASE("constant exponents and divisors cost no pow and no check") {
  const Graph cube = decomposed([](const Value& x) { return call("pow", x, 3); }, floats);
  CHECK(count(cube, "prim.pow", DType::f32) == 0);
  const Graph third = decomposed([](const Value& x) { return call("floor_divide", x, 3); },
                                 TensorType::contiguous(DType::i32, {4}));
  CHECK(count(third, "prim.check", DType::i32) == 0);
}

TEST_CASE("broadcasting against a constant 1 records no guard") {
  ir::SymbolScope scope;
  const ir::SymInt rows = scope.make_symbol(1);
  const ir::SymInt columns = scope.make_symbol(5);
  const Graph graph = decomposed([](const Value& x, const Value& y) { return x + y; },
                                 TensorType::contiguous(DType::f32, {rows, 1}),
                                 TensorType::contiguous(DType::f32, {1, columns}));
  CHECK(graph.type_of(graph.outputs()[0]).sizes == ir::Shape{rows, columns});
  CHECK(scope.guards().empty());
}

TEST_CASE("factories and random ops record no guard on their sizes") {
  for (const std::int64_t example : {0, 1, 5}) {
    ir::SymbolScope scope;
    const ir::SymInt size = scope.make_symbol(example);
    const auto made = [&](const Value& key) {
      Builder& builder = key.builder();
      const Value steps = builder.call("arange", size) + builder.call("linspace", 0.0, 1.0, size);
      const Value noise = call("randn", key, ir::Shape{size, size});
      return call("tril", noise * steps) + builder.call("eye", size);
    };
    const Graph graph = decomposed(made, TensorType::number(DType::i64));
    CHECK(graph.type_of(graph.outputs()[0]).sizes == ir::Shape{size, size});
    CHECK(scope.guards().empty());
  }
}

}  // namespace
}  // namespace frit::passes
