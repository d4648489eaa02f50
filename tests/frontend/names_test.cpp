#include "ir/ops/names.h"

#include <frit/frit.h>

#include "frontend/trace/run_graph.h"
#include "ir/format/graph_json.h"
#include "support/tensors.h"

namespace frit::testing {
namespace {

std::string names_of(const Tensor& x) {
  return ir::join_names(x.names());
}

Tensor named(const Sizes& sizes, std::string_view names) {
  return counting(sizes, DType::f32, 0, 0.25).with_names(ir::split_names(names));
}

bool mentions(const std::string& text, std::string_view part) {
  return text.find(part) != std::string::npos;
}

TEST_CASE("names: with_names gives a view, and checks them") {
  const Tensor plain = ones({2, 3});
  const Tensor x = plain.with_names({"N", ""});
  CHECK_EQ(x.data(), plain.data());
  CHECK_EQ(names_of(x), "N,");
  CHECK_EQ(names_of(plain), ",");
  CHECK_EQ(names_of(x.with_names({})), ",");
  CHECK_EQ(x.size("N"), 2);
  CHECK(printed(x).starts_with("f32[N=2, 3]"));

  check_error(Error::Kind::shape, "1 names for 2 axes", [&] { return x.with_names({"N,C"}); });
  check_error(Error::Kind::shape, "named 'N'", [&] { return x.with_names({"N", "N"}); });
  check_error(Error::Kind::argument, "not an identifier", [&] { return x.with_names({"2d", ""}); });
  check_error(Error::Kind::index, "sum: no axis is named 'C' in f32[N=2, 3]",
              [&] { return sum(x, "C"); });
  check_error(Error::Kind::index, "no axis is named ''", [&] { return sum(x, ""); });
}

TEST_CASE("names: each op passes them on, eager and compiled") {
  using X = const Tensor&;
  const std::pair<std::string, Tensor (*)(X)> cases[] = {
      {"N,C,W", [](X x) { return exp(x) + 1; }},
      {"N,C,W", [](X x) { return x.with_names({"N", "", ""}) * named({3, 4}, "C,W"); }},
      {"N,C,W", [](X x) { return to(softmax(x, "C"), DType::f64); }},
      {"N,C,W", [](X x) { return cumsum(flip(x, {"N", -1}), "W"); }},
      {"N,C,W", [](X x) { return add_(zeros_like(x), x); }},
      {"N,C,W", [](X x) { return cat({x, x.with_names({})}, "C"); }},
      {"N,C,W", [](X x) { return unsafe_chunk(x, 2, "W").back(); }},
      {"N,C,W", [](X x) { return mean(x, "C", true); }},
      {"N,C,W", [](X x) { return index_select(x, "C", arange(2)); }},
      {"N,C,W", [](X x) { return layer_norm(x, {x.size("W")}); }},
      {"N,C,W", [](X x) { return scaled_dot_product_attention(x, x, x); }},
      {"C", [](X x) { return sum(x, {"W", "N"}); }},
      {"", [](X x) { return amax(x); }},
      {"N,W", [](X x) { return std::get<1>(max(x, "C")); }},
      {"N,W", [](X x) { return unbind(x, "C").front(); }},
      {"C,W", [](X x) { return squeeze(narrow(x, "N", 0, 1)); }},
      {"W,C", [](X x) { return t(select(x, "N", 1)); }},
      {"W,N,C", [](X x) { return permute(x, {"W", "N", "C"}); }},
      {"W,C,N", [](X x) { return contiguous(transpose(x, "N", "W")); }},
      {"C,W,N", [](X x) { return movedim(x, "N", -1); }},
      {"N,,C,W", [](X x) { return stack({x, x}, 1); }},
      {"N,C,W,", [](X x) { return unsqueeze(x, -1); }},
      {",N,C,W", [](X x) { return expand(x, {5, -1, -1, -1}); }},
      {"N,", [](X x) { return flatten(x, "C", "W"); }},
      {"N,C,,", [](X x) { return unflatten(x, "W", {2, 2}); }},
      {"C,", [](X x) { return diagonal(x, 0, "N", "W"); }},
      {"N,C,W,", [](X x) { return view_as_real(conj(complex(x, x))); }},
      {"N,C,K", [](X x) { return matmul(x, named({4, 5}, "W,K")); }},
      {"N,C", [](X x) { return matmul(x, ones({4})); }},
      {"N,C,K", [](X x) { return linear(x, named({5, 4}, "K,W"), ones({5})); }},
  };
  const Tensor x = named({2, 3, 4}, "N,C,W");
  for (const auto& [expected, function] : cases) {
    CAPTURE(expected);
    CHECK_EQ(names_of(function(x)), expected);
  }
  check_compiled(
      [&](X input) {
        std::vector<Tensor> results;
        for (const auto& [expected, function] : cases) {
          results.push_back(function(input));
        }
        return results;
      },
      x);
}

TEST_CASE("names: pooling gives them to both the values and the indices") {
  const auto pool = [](const Tensor& x) { return max_pool3d_with_indices(x, {2}); };
  const Tensor x = named({1, 2, 4, 4, 4}, "N,C,D,H,W");
  const auto [values, indices] = pool(x);
  CHECK_EQ(names_of(values), "N,C,D,H,W");
  CHECK_EQ(names_of(indices), "N,C,D,H,W");
  check_compiled(pool, x);
}

TEST_CASE("names: a clash raises") {
  const Tensor x = named({3, 3}, "N,C");
  check_error(Error::Kind::shape, "add: the names 'N' and 'C' clash at axis -2",
              [&] { return x + t(x); });
  check_error(Error::Kind::shape, "clash",
              [&] { return compile(+[](Tensor a) { return a * t(a); })(x); });
  check_error(Error::Kind::shape, "clash", [&] { return copy_(x, named({3}, "W")); });
  check_error(Error::Kind::shape, "two axes would be named 'N'",
              [] { return named({3, 3}, "N,") + named({3}, "N"); });
  check_error(Error::Kind::shape, "two axes would be named 'N'", [&] { return matmul(x, t(x)); });
  check_error(Error::Kind::unsupported, "reshape: does not take named axes",
              [&] { return reshape(x, {9}); });
}

TEST_CASE("names: they are guarded, and leave the kernels as they are") {
  const auto total = compile([](const Tensor& x) { return sum(x, "C"); });
  check_values(total(named({2, 2}, "N,C")), {2}, {0.25, 1.25});
  check_values(total(named({2, 2}, "C,N")), {2}, {0.5, 1});
  CHECK(mentions(total.stats().recompile_reason, "from f32[N=2, C=2] to f32[C=2, N=2]"));
  CHECK(mentions(total.dump("graph"), "f32[C=2, N=2]"));

  const auto by_position = compile([](const Tensor& x) { return sum(x, 0); });
  by_position(ones({2, 2}));
  CHECK_EQ(by_position.dump("llvm"), total.dump("llvm"));

  by_position.prepare(Tensor::meta({2, 2}).with_names({"A", "B"}));
  CHECK_EQ(names_of(by_position(named({2, 2}, "A,B"))), "B");
  CHECK_EQ(by_position.stats().compiles, 2);
}

TEST_CASE("names: compare notices a difference in them") {
  std::string name = "A";
  const auto rename =
      compile([&](const Tensor& x) { return x.with_names({name}); }, {.trace_once = true});
  check_report(compare(rename, ones({2})));
  name = "B";
  CHECK(mentions(printed(compare(rename, ones({2}))), "f32[B=2] in eager, but f32[A=2]"));
}

TEST_CASE("names: JSON keeps them") {
  const auto function = compile([](const Tensor& x) { return t(x + 1); });
  function(named({2, 3}, "N,"));
  std::string json = function.dump("json");
  CHECK(mentions(json, R"("names": ["N", null])"));
  const ir::SavedGraph saved = ir::from_json(json);
  CHECK_EQ(ir::to_json(saved), json);

  const auto run = [&](const Tensor& x) {
    return frontend::run_graph(saved.graph, {&x, 1}, {}, {});
  };
  CHECK_EQ(names_of(run(ones({2, 3})).front()), ",N");
  check_error(Error::Kind::shape, "must be f32[N=2, 3]", [&] { return run(named({2, 3}, "M,")); });

  json.replace(json.find("\"N\""), 3, "\"N N\"");
  check_error(Error::Kind::argument, "inputs[0].names", [&] { return ir::from_json(json); });
}

}  // namespace
}  // namespace frit::testing
