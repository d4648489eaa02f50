#include "passes/graph/functionalize.h"

#include <doctest/doctest.h>

#include "ir/graph/verify.h"
#include "support/graphs.h"

namespace frit::passes {
namespace {

using ir::Shape;
using ir::SymInt;
using ir::TensorType;
using ir::ValueId;
using testing::ops_of;
using testing::serves;
using Base = ir::Returned::Base;

struct Traced : testing::GraphWriter {
  Traced() : GraphWriter(ir::Graph::Form::traced) {}

  Functional returning(std::vector<ValueId> outputs) {
    Functional functional = functionalize(finish(std::move(outputs)));
    ir::verify(functional.graph);
    REQUIRE_EQ(functional.graph.outputs().size(), functional.boundary.destinations.size());
    return functional;
  }
};

TensorType strided(Shape sizes, Shape strides, SymInt offset = 0) {
  return {DType::f32, std::move(sizes), std::move(strides), std::move(offset)};
}

TEST_CASE("functionalize: a function that only chunks computes nothing") {
  Traced trace;
  const auto [graph, boundary] =
      trace.returning(trace.many("unsafe_chunk", trace.input({2, 5}), 2, 1));
  CHECK_EQ(ops_of(graph), "");
  CHECK(boundary.destinations.empty());
  REQUIRE_EQ(boundary.results.size(), 2);
  CHECK_EQ(boundary.results[1].base, Base::input);
  CHECK_EQ(boundary.results[1].type, strided({2, 2}, {5, 1}, 3));
}

TEST_CASE("functionalize: a write that covers its base needs no update") {
  Traced trace;
  const ValueId x = trace.input_of(strided({2, 6}, {-20, 2}));
  const ValueId cube = trace("permute", trace("view", x, Shape{2, 2, 3}), Shape{2, 0, 1});
  trace("copy_", cube, trace.input({3, 2, 2}));
  const auto [graph, boundary] = trace.returning({cube});
  CHECK_EQ(ops_of(graph), "permute prim.reshape permute");
  CHECK_EQ(boundary.destinations[0].input, 0);
  CHECK_EQ(boundary.destinations[0].type, strided({2, 6}, {-20, 2}));
  CHECK_EQ(boundary.results[0].base, Base::input);
}

TEST_CASE("functionalize: any other write is one update, in the base's own strides") {
  Traced trace;
  const ValueId x = trace.input_of(strided({3, 4}, {1, 3}));
  trace("copy_", trace("select", x, 1, 2), trace.input({}, DType::i32));
  const Functional functional = trace.returning({});
  CHECK_EQ(ops_of(functional.graph), "prim.cast expand prim.update");
  const auto& update = functional.graph.node_of(functional.graph.outputs()[0]).call;
  CHECK_EQ(update.get<Shape>(2), Shape{1, 3});
  CHECK_EQ(update.get<Shape>(3), Shape{1});
  CHECK_EQ(update.get<SymInt>(4), 6);
}

TEST_CASE("functionalize: a view is taken once for each version that is read") {
  Traced trace;
  const ValueId x = trace.input({4});
  const ValueId square = trace("view", x, Shape{2, 2});
  const ValueId before = trace("cat", std::vector{square, square});
  const ValueId values = trace.input({4});
  trace("copy_", x, values);
  const auto [graph, boundary] = trace.returning({before, trace("flip", square, 0)});
  CHECK_EQ(ops_of(graph), "reshape cat reshape flip");
  const ValueId reread = graph.node_of(graph.outputs()[2]).call.operands[0];
  CHECK_EQ(graph.node_of(reread).call.operands[0], graph.inputs()[1]);
}

TEST_CASE("functionalize: writing every piece of a split takes linear space") {
  constexpr std::size_t rows = 200;
  Traced trace;
  for (const ValueId row : trace.many("unbind", trace.input({rows, 3}))) {
    trace("copy_", row, trace("flip", row, 0));
  }
  const Functional functional = trace.returning({});
  std::size_t values = 0;
  for (const ir::Node& node : functional.graph.nodes()) {
    values += node.types.size();
  }
  CHECK_LE(values, 5 * rows);
}

TEST_CASE("functionalize: a write to an expanded input reaches every repeat") {
  Traced trace;
  const ValueId x = trace.input_of(strided({3, 4}, {0, 1}));
  trace("copy_", trace("select", x, 0, 1), trace.input({4}));
  const auto [graph, boundary] = trace.returning({trace("flip", x, 1)});
  CHECK_EQ(boundary.destinations[0].type, strided({1, 4}, {0, 1}));
  CHECK(ops_of(graph).ends_with("expand flip"));
}

TEST_CASE("functionalize: a write to an input that overlaps itself is refused") {
  Traced trace;
  const ValueId windows = trace.input_of(strided({3, 2}, {1, 1}));
  trace("copy_", trace("select", windows, 0, 1), trace.input({2}));
  CHECK_THROWS_WITH_AS(trace.returning({}), doctest::Contains("may share memory"), Error);
}

TEST_CASE("functionalize: results in one storage share a destination") {
  Traced trace;
  const ValueId fresh = trace("flip", trace.input({4, 6}), 0);
  SUBCASE("several views keep the base") {
    const auto [graph, boundary] = trace.returning(trace.many("chunk", fresh, 2, 1));
    REQUIRE_EQ(boundary.destinations.size(), 1);
    CHECK_EQ(boundary.destinations[0].type, strided({4, 6}, {6, 1}));
    CHECK_EQ(boundary.results[1].type, strided({4, 3}, {6, 1}, 3));
  }
  SUBCASE("a lone part is stored alone") {
    const auto [graph, boundary] = trace.returning({trace("select", fresh, 1, 5)});
    CHECK_EQ(boundary.destinations[0].type, strided({4}, {6}));
    CHECK_EQ(boundary.results[0].type, strided({4}, {6}));
  }
  SUBCASE("a lone view that overlaps itself keeps the base") {
    const auto [graph, boundary] = trace.returning({trace("unfold", fresh, 1, 3, 1)});
    CHECK_EQ(boundary.destinations[0].type, strided({4, 6}, {6, 1}));
  }
}

TEST_CASE("functionalize: a choice to copy is guarded only where it could be seen") {
  ir::SymbolScope scope;
  Traced trace;
  const SymInt rows = scope.make_symbol(1);
  const ValueId x = trace.input({rows, 3});
  const ValueId one = trace.input({});
  const auto flattened = [&](ValueId matrix) { return trace("flatten", trace("t", matrix)); };

  SUBCASE("neither side is written, and only one is returned") {
    trace.returning({flattened(trace("flip", x, 0))});
    CHECK(scope.guards().empty());
    return;
  }
  SUBCASE("the source was written before") {
    trace("copy_", x, one);
    trace.returning({trace("flip", flattened(x), 0)});
    CHECK(scope.guards().empty());
    return;
  }
  SUBCASE("it aliases an input and is returned") {
    CHECK_EQ(trace.returning({flattened(x)}).boundary.results[0].base, Base::input);
  }
  SUBCASE("both sides are returned") {
    const ValueId fresh = trace("flip", x, 0);
    CHECK_EQ(trace.returning({fresh, flattened(fresh)}).boundary.destinations.size(), 1);
  }
  SUBCASE("the result is written") {
    trace("copy_", flattened(x), one);
    CHECK_EQ(trace.returning({}).boundary.destinations.size(), 1);
  }
  SUBCASE("the source is written") {
    const ValueId flat = flattened(x);
    trace("copy_", x, one);
    trace.returning({trace("flip", flat, 0)});
  }
  CHECK(serves(scope, {1}));
  CHECK_FALSE(serves(scope, {2}));
}

TEST_CASE("functionalize: a later choice that depends on a blind one is guarded too") {
  ir::SymbolScope scope;
  Traced trace;
  const SymInt batch = scope.make_symbol(1);
  const ValueId x = trace.input_of(strided({batch, 2, 3}, {6, 1, 2}));
  // With one batch entry, this is a transposed view, and flattening what follows must copy.
  const ValueId fresh = trace("flip", trace("flatten", x, 0, 1), 0);
  trace("copy_", trace("flatten", fresh), trace.input({}));
  const Functional functional = trace.returning({fresh});
  CHECK_EQ(functional.graph.node_of(functional.graph.outputs()[0]).call.op->name, "flip");
  CHECK_FALSE(serves(scope, {2}));
}

}  // namespace
}  // namespace frit::passes
