#include "passes/graph/simplify.h"

#include <doctest/doctest.h>

#include <cmath>
#include <limits>

#include "ir/graph/verify.h"
#include "passes/graph/constants.h"
#include "support/graphs.h"

namespace frit::passes {
namespace {

using ir::Argument;
using ir::Axes;
using ir::Shape;
using ir::SymInt;
using ir::ValueId;
using testing::ops_of;

struct Primitives : testing::GraphWriter {
  Primitives() : GraphWriter(ir::Graph::Form::functional) {}

  ValueId full(const Shape& sizes, const Argument& value, DType dtype = DType::f32) {
    return (*this)("prim.broadcast", (*this)("prim.constant", value, dtype), sizes, Axes{});
  }
  ir::Graph simplified(std::vector<ValueId> outputs) {
    ir::Graph simpler = simplify(finish(std::move(outputs)));
    ir::verify(simpler);
    return simpler;
  }
};

/// The ops that are left of `x op constant`.
std::string with_constant(const char* op, const Argument& value, DType dtype) {
  Primitives make;
  const ValueId x = make.input({}, dtype);
  return ops_of(make.simplified({make(op, x, make("prim.constant", value, dtype))}));
}

Argument folded(const char* op, const Argument& left, const Argument& right, DType dtype) {
  Primitives make;
  const ir::Graph graph =
      make.simplified({make(op, make.full({2}, left, dtype), make.full({2}, right, dtype))});
  REQUIRE_EQ(ops_of(graph), "prim.constant prim.broadcast");
  return graph.nodes().front().call.arguments.front();
}

TEST_CASE("simplify: equal nodes merge, and unused ones go unless they may raise") {
  Primitives make;
  const ValueId x = make.input({3});
  const ValueId index = make.input({3}, DType::i64);
  make.input({7});
  make("prim.sin", x);
  make("prim.check", index, make("prim.eq", x, x), "bad", ir::None{});
  const ir::Graph graph =
      make.simplified({make("prim.sub", make("prim.exp", x), make("prim.exp", x))});
  CHECK_EQ(ops_of(graph), "prim.eq prim.check prim.exp prim.sub");
  CHECK_EQ(graph.inputs().size(), 3);
}

TEST_CASE("simplify: constants merge by their bits") {
  Primitives make;
  const auto constant = [&](const Argument& value) {
    return make("prim.constant", value, DType::f32);
  };
  const ir::Graph graph = make.simplified({constant(0.0), constant(SymInt(0)), constant(-0.0)});
  CHECK_EQ(graph.outputs()[0], graph.outputs()[1]);
  CHECK_NE(graph.outputs()[0], graph.outputs()[2]);
}

TEST_CASE("simplify: only identities that keep every bit apply") {
  CHECK_EQ(with_constant("prim.mul", 1.0, DType::f32), "");
  CHECK_EQ(with_constant("prim.div", 1.0, DType::f64), "");
  CHECK_EQ(with_constant("prim.add", SymInt(0), DType::i32), "");
  CHECK_EQ(with_constant("prim.add", -0.0, DType::f32), "");
  CHECK_EQ(with_constant("prim.sub", 0.0, DType::f32), "");
  CHECK_EQ(with_constant("prim.div", -8.0, DType::f32), "prim.constant prim.mul");

  CHECK_EQ(with_constant("prim.add", 0.0, DType::f32), "prim.constant prim.add");
  CHECK_EQ(with_constant("prim.sub", -0.0, DType::f32), "prim.constant prim.sub");
  CHECK_EQ(with_constant("prim.mul", 0.0, DType::f32), "prim.constant prim.mul");
  CHECK_EQ(with_constant("prim.mul", 1.0, DType::c64), "prim.constant prim.mul");
  CHECK_EQ(with_constant("prim.div", 3.0, DType::f32), "prim.constant prim.div");
  CHECK_EQ(with_constant("prim.div", 0x1p-140, DType::f32), "prim.constant prim.div");
  CHECK_EQ(with_constant("prim.div", SymInt(4), DType::i32), "prim.constant prim.div");
}

TEST_CASE("simplify: constants fold in their own dtype") {
  CHECK_EQ(folded("prim.add", 0.1, 0.2, DType::f32), Argument(double{0.1F + 0.2F}));
  CHECK_EQ(folded("prim.add", 0.1, 0.2, DType::f64), Argument(0.1 + 0.2));
  CHECK_EQ(folded("prim.mul", SymInt(100), SymInt(3), DType::i8), Argument(SymInt(44)));
  CHECK_EQ(folded("prim.add", SymInt(INT64_MAX), SymInt(1), DType::i64),
           Argument(SymInt(INT64_MIN)));
  CHECK_EQ(folded("prim.add", true, true, DType::boolean), Argument(SymInt(1)));
  CHECK_EQ(folded("prim.lt", 1.0, 1 + 1e-12, DType::f32), Argument(SymInt(0)));
  CHECK(std::isnan(std::get<double>(folded("prim.max", 1.0, std::nan(""), DType::f32))));
}

TEST_CASE("simplify: constants convert as a cast does") {
  const auto held = [](const Argument& value, DType dtype) {
    return held_as(value, dtype).value();
  };
  CHECK_EQ(held(2049.0, DType::f16), Argument(2048.0));
  CHECK_EQ(held(65519.0, DType::f16), Argument(65504.0));
  CHECK_EQ(held(65520.0, DType::f16), Argument(HUGE_VAL));
  CHECK_EQ(held(0x1.8p-24, DType::f16), Argument(0x1p-23));
  CHECK_EQ(held(259.0, DType::bf16), Argument(260.0));
  CHECK_EQ(held(1 + 0x1p-11 + 0x1p-40, DType::f16), Argument(1 + 0x1p-10));
  CHECK_EQ(held(1 + 0x1p-8 + 0x1p-40, DType::bf16), Argument(1 + 0x1p-7));
  CHECK_EQ(held(SymInt(0x10100001), DType::bf16), Argument(0x1p28));
  CHECK_EQ(held(-1.9, DType::u8), Argument(SymInt(255)));
  CHECK_EQ(held(1e10, DType::i32), Argument(SymInt(INT32_MIN)));
  CHECK_EQ(held(std::nan(""), DType::i64), Argument(SymInt(INT64_MIN)));
  CHECK_EQ(held(0.5, DType::boolean), Argument(SymInt(1)));

  Primitives make;
  const ValueId narrow = make("prim.constant", 0.1, DType::f32);
  const ir::Graph graph = make.simplified({make("prim.cast", narrow, DType::f64)});
  CHECK_EQ(graph.nodes().front().call.arguments.front(), Argument(double{0.1F}));
}

TEST_CASE("simplify: a cast goes only if it loses nothing") {
  Primitives make;
  const auto round_trip = [&](DType from, DType through) {
    return make("prim.cast", make("prim.cast", make.input({2}, from), through), from);
  };
  const ir::Graph graph =
      make.simplified({round_trip(DType::f16, DType::f32), round_trip(DType::f32, DType::f16)});
  CHECK_EQ(graph.outputs()[0], graph.inputs()[0]);
  CHECK_EQ(ops_of(graph), "prim.cast prim.cast");
}

TEST_CASE("simplify: a constant condition picks its side") {
  Primitives make;
  const ValueId a = make.input({2});
  const ValueId b = make.input({2});
  const ir::Graph graph =
      make.simplified({make("prim.select", make.full({2}, true, DType::boolean), a, b),
                       make("prim.select", make.full({2}, false, DType::boolean), a, b)});
  CHECK_EQ(graph.outputs(), graph.inputs());
}

TEST_CASE("simplify: views merge and cancel") {
  Primitives make;
  const ValueId x = make.input({2, 3, 4});
  SUBCASE("those that undo each other") {
    ValueId y = make("prim.reshape", make("prim.reshape", x, Shape{24}), Shape{2, 3, 4});
    y = make("prim.permute", make("prim.permute", y, Axes{1, 2, 0}), Axes{2, 0, 1});
    const ValueId nothing = make("prim.slice", y, 1, 0, 0);
    y = make("prim.concat", std::vector{nothing, make("prim.slice", y, 1, 0, 3), nothing}, 1);
    CHECK_EQ(ops_of(make.simplified({y})), "");
  }
  SUBCASE("permutations compose in order") {
    const ValueId y = make("prim.permute", make("prim.permute", x, Axes{1, 0, 2}), Axes{0, 2, 1});
    CHECK_EQ(make.simplified({y}).nodes()[1].call.get<Axes>(1), Axes{1, 2, 0});
  }
  SUBCASE("broadcasts compose") {
    ValueId y = make("prim.broadcast", x, Shape{2, 5, 3, 4}, Axes{0, 2, 3});
    y = make("prim.broadcast", y, Shape{6, 2, 5, 3, 4}, Axes{1, 2, 3, 4});
    CHECK_EQ(make.simplified({y}).nodes()[1].call.get<Axes>(2), Axes{1, 3, 4});
  }
  SUBCASE("a reversal stays") {
    CHECK_EQ(ops_of(make.simplified({make("prim.slice", x, 1, 2, 3, -1)})), "prim.slice");
  }
}

TEST_CASE("simplify: arithmetic on broadcasts is done before them") {
  Primitives make;
  const ValueId rows = make("prim.broadcast", make.input({3}), Shape{5, 3, 4}, Axes{1});
  const ValueId sum = make("prim.add", rows, make.full({5, 3, 4}, 2.0));
  const ir::Graph graph = make.simplified({make("prim.sqrt", sum)});
  CHECK_EQ(ops_of(graph), "prim.constant prim.broadcast prim.add prim.sqrt prim.broadcast");
  const auto& last = graph.node_of(graph.outputs()[0]).call;
  CHECK_EQ(graph.type_of(last.operands[0]).sizes, Shape{3});
  CHECK_EQ(last.get<Axes>(2), Axes{1});
}

}  // namespace
}  // namespace frit::passes
