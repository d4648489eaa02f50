#include "ir/graph/verify.h"

#include <doctest/doctest.h>

#include "support/graphs.h"

namespace frit::ir {
namespace {

void check_refused(const Graph& graph, const char* fault) {
  CHECK_THROWS_WITH_AS(verify(graph), doctest::Contains(fault), Error);
}

TEST_CASE("a functional graph forgets layouts and aliasing") {
  for (const auto form : {Graph::Form::traced, Graph::Form::functional}) {
    testing::GraphWriter make(form);
    const ValueId columns = make("t", make.input({2, 3}));
    const Graph& graph = make.finish({columns});
    verify(graph);
    CHECK_EQ(graph.node_of(columns).is_view, form == Graph::Form::traced);
    CHECK_EQ(is_contiguous(graph.type_of(columns)), form == Graph::Form::functional);
  }
}

TEST_CASE("the verifier names the node that breaks a rule") {
  testing::GraphWriter make(Graph::Form::functional);
  const ValueId x = make.input({2}, DType::f16);
  SUBCASE("no output") {
    check_refused(make.graph, "the last node is the only output node");
  }
  SUBCASE("a write") {
    check_refused(make.finish({make("copy_", x, x)}), "functional graph, at node 1 (copy_)");
  }
  SUBCASE("arithmetic on a half") {
    check_refused(make.finish({make("prim.add", x, x)}), "dtype, at node 1 (prim.add)");
  }
  SUBCASE("a bitcast to another width") {
    check_refused(make.finish({make("prim.bitcast", x, DType::i32)}), "keeps the width");
  }
  SUBCASE("a value from nowhere") {
    CHECK_THROWS_AS(make("prim.neg", ValueId{7, 0}), Error);
  }
}

}  // namespace
}  // namespace frit::ir
