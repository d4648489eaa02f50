#include <frit/frit.h>

#include <stdexcept>

#include "frontend/trace/nested.h"
#include "frontend/trace/replay.h"
#include "frontend/trace/trace.h"
#include "support/tensors.h"

namespace frit::testing {
namespace {

using frontend::NestedGraph;
using Unary = std::function<Tensor(const Tensor&)>;

NestedGraph traced(const Unary& function, const Tensor& example) {
  const frontend::NestedParameter parameter{frontend::type_of(example), example.device()};
  const auto body = [&](std::span<const Tensor> given) { return std::vector{function(given[0])}; };
  return frontend::trace_nested(body, {&parameter, 1});
}

/// Does what `function(x)` does, by tracing it apart and replaying the graph in the present mode.
Tensor through_graph(const Unary& function, const Tensor& x) {
  const NestedGraph nested = traced(function, x);
  std::vector<Tensor> inputs = nested.captures;
  inputs.insert(inputs.begin(), x);
  ir::Shape symbols;
  if (frontend::Trace::current() != nullptr) {
    for (int id = 0; id < std::ssize(ir::SymbolScope::current()->examples()); ++id) {
      symbols.push_back(ir::SymInt::symbol(id, false));
    }
  }
  return frontend::replay(nested.graph, inputs, symbols).front();
}

bool mentions(const std::string& text, std::string_view part) {
  return text.find(part) != std::string::npos;
}

TEST_CASE(
    "nested trace: outer values become inputs, once each, and no op reaches the outer graph") {
  const Tensor weight = counting({3});
  for (const bool trace_once : {false, true}) {
    CAPTURE(trace_once);
    const auto body = [&](const Tensor& x) {
      const Tensor row = select(x + 1, 0, 1);
      const NestedGraph nested =
          traced([&](const Tensor& y) { return tanh(y * row) + row + weight; }, x);
      REQUIRE(nested.captures.size() == 2);
      CHECK(&frontend::state_of(nested.captures[0]) == &frontend::state_of(row));
      CHECK(&frontend::state_of(nested.captures[1]) == &frontend::state_of(weight));
      REQUIRE(nested.graph.inputs().size() == 3);
      CHECK(nested.graph.type_of(nested.graph.inputs()[1]).offset == 0);
      CHECK(mentions(to_string(nested.graph.type_of(nested.graph.outputs()[0])), "f32[2, 3]"));
      return row;
    };
    const auto function = compile(body, {.trace_once = trace_once});
    check_same(function(counting({2, 3})), counting({3}, DType::f32, 4));
    CHECK_FALSE(mentions(function.dump("graph"), "tanh"));
  }
}

TEST_CASE("nested trace: captures pass through two levels, in every mode") {
  const Tensor weight = counting({3}, DType::f32, 1);
  const auto model = [&](const Tensor& x, const Scalar& scale, const auto& apply) {
    const Tensor outer = x * 2;
    const auto middle = [&](const Tensor& y) {
      const Tensor shifted = y + tensor({1.0F, 2.0F, 3.0F});
      return apply([&](const Tensor& z) { return (z * outer - shifted) * weight * scale; }, y - 1);
    };
    return apply(middle, x) + outer;
  };
  const auto directly = [](const Unary& function, const Tensor& x) { return function(x); };
  const auto nested = [&](const Tensor& x, const Scalar& scale) {
    return model(x, scale, through_graph);
  };
  const auto live = compile(nested);
  const auto once = compile(nested, {.trace_once = true});
  for (const double scale : {2.0, 3.0, 5.0}) {
    const Tensor x = counting({2, 3}, DType::f32, scale);
    const Tensor wanted = model(x, scale, directly);
    check_same(nested(x, scale), wanted);
    check_same(live(x, scale), wanted);
    check_same(once(x, scale), wanted);
  }
  CHECK(once.stats().compiles == 1);
  CHECK(live.stats().eager_calls == 0);
}

TEST_CASE("nested trace: sizes stay symbolic, and guards go to the outermost trace") {
  const auto body = [](const Tensor& x, const Scalar& limit) {
    Size rows;
    const auto inner = [&](const Tensor& y) {
      rows = y.size(0);
      return rows > 4 || limit > 1.0 ? y * x.size(0) : -y;
    };
    const Tensor result = through_graph(inner, x);
    return result + rows;
  };
  const auto function = compile(body, {.dynamic_axes = {{0, {0}}}, .trace_once = true});
  const auto check = [&](std::int64_t rows, double limit, int compiles) {
    check_same(function(counting({rows, 8}), limit), body(counting({rows, 8}), limit));
    CHECK(function.stats().compiles == compiles);
  };
  check(20, 0.5, 1);
  check(30, 0.5, 1);
  check(3, 0.5, 2);
  check(3, 0.75, 2);
  check(3, 1.5, 3);
}

TEST_CASE("nested trace: a random op takes its key from the mode around it") {
  const auto noisy = [](const Tensor& x) { return x + rand({8}); };
  const Tensor x = zeros({8});
  manual_seed(3);
  const Tensor first = noisy(x);
  const Tensor second = noisy(x);
  for (const bool trace_once : {false, true}) {
    const auto function = compile([&](const Tensor& given) { return through_graph(noisy, given); },
                                  {.trace_once = trace_once});
    manual_seed(3);
    check_same(function(x), first);
    check_same(function(x), second);
  }
}

TEST_CASE(
    "nested trace: its tensors cannot escape, and an exception leaves the outer mode intact") {
  for (const bool trace_once : {false, true}) {
    const auto body = [](const Tensor& x) {
      Tensor escaped;
      const auto leak = [&](const Tensor& y) -> Tensor {
        escaped = y * 2;
        check_error(Error::Kind::trace, "cannot read", [&] { return x.item(); });
        throw std::runtime_error("stop");
      };
      CHECK_THROWS_AS(traced(leak, x), std::runtime_error);
      check_error(Error::Kind::trace, "after its trace", [&] { return escaped + x; });
      return x + 1;
    };
    check_same(compile(body, {.trace_once = trace_once})(ones({1})), full({1}, 2.0));
  }
}

}  // namespace
}  // namespace frit::testing
