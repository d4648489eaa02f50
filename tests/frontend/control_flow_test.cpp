#include <frit/frit.h>

#include <map>
#include <stdexcept>

#include "support/emulated_gpu.h"
#include "support/tensors.h"

namespace frit::testing {
namespace {

Tensor halved_below(const Tensor& x, const Tensor& limit) {
  return while_loop([&](const Tensor& y) { return amax(y) >= limit; },
                    [](const Tensor& y) { return y / 2; }, x);
}

TEST_CASE("control flow: the four functions run eagerly, on containers") {
  check_values(halved_below(make({2}, {8, 3}), make({}, {2})), {2}, {1, 0.375});
  const auto twice = [](const Tensor& x) { return x * 2; };
  const auto negated = [](const Tensor& x) { return -x; };
  check_values(cond(make({1}, {1}), twice, negated, ones({1})), {1}, {2});
  check_values(cond(zeros({}), twice, negated, std::tuple(ones({1}))), {1}, {-1});

  using State = std::map<std::string, Tensor>;
  const auto fibonacci = [](const Tensor& /*i*/, State state) {
    return State{{"a", state["b"]}, {"b", state["a"] + state["b"]}};
  };
  const State last = fori_loop(0, 10, fibonacci, State{{"a", zeros({})}, {"b", ones({})}});
  check_values(last.at("a"), {}, {55});

  const auto running = [](const Tensor& total, const Tensor& x) {
    return std::pair(total + x, total);
  };
  const auto [total, before] = scan(running, zeros({}), counting({4}), {.reverse = true});
  check_values(total, {}, {6});
  check_values(before, {4}, {6, 5, 3, 0});
  check_values(scan(running, zeros({2}), zeros({0, 2})).second, {0, 2}, {});
}

TEST_CASE("control flow: a body's captured numbers and tensors are live, and sizes turn symbolic") {
  double rate = 0.5;
  Tensor bias = ones({1});
  std::int64_t steps = 3;
  const auto body = [&](const Tensor& x) {
    const auto step = [&](const Tensor& i, const Tensor& y) {
      const auto grow = [&] { return y * rate + bias; };
      return cond(remainder(i, 2) == 0, grow, [&] { return flip(y, 0) / y.size(0); });
    };
    return fori_loop(0, steps, step, x);
  };
  const auto function = compile(body);
  for (int call = 0; call < 6; ++call) {
    rate += 0.25;
    steps += call;
    bias = full({1}, call * 1.0);
    const Tensor x = counting({700 + call});
    check_same(function(x), body(x));
    check_report(compare(function, x));
  }
  CHECK(function.stats().compiles == 2);
  CHECK(function.stats().eager_calls == 0);
}

TEST_CASE("control flow: a body may write its carry and what it captures") {
  for (const bool trace_once : {false, true}) {
    const Tensor log = zeros({4});
    const auto function = compile(
        [&](const Tensor& x) {
          const auto step = [&](const Tensor& i, const Tensor& y) {
            index_put_(log, {i}, sum(add_(y, 1)));
            cond(i == 2, [&] { mul_(log, 10); }, [] {});
            return y;
          };
          return fori_loop(0, 4, step, x);
        },
        {.trace_once = trace_once});
    const Tensor x = zeros({2});
    check_values(function(x), {2}, {4, 4});
    check_values(x, {2}, {0, 0});
    check_values(log, {4}, {20, 40, 60, 8});
  }
}

TEST_CASE("control flow: draws differ in each iteration, and are eager's") {
  const auto body = [](const Tensor& x) {
    const auto step = [](const Tensor& y, const Tensor& /*x*/) {
      const auto noisy = [](const Tensor& z) { return z + rand({}) + 0.25; };
      return std::pair(while_loop([](const Tensor& z) { return z < 1; }, noisy, y * 0), rand({2}));
    };
    const auto [last, draws] = scan(step, zeros({}), x);
    return cat({reshape(last, {1}), flatten(draws), rand({1})});
  };
  manual_seed(7);
  const Tensor wanted = body(zeros({3}));
  CHECK(wanted.to_vector()[1] != wanted.to_vector()[3]);
  for (const bool trace_once : {false, true}) {
    const auto function = compile(body, {.trace_once = trace_once});
    manual_seed(7);
    check_same(function(zeros({3})), wanted);
    CHECK(function(zeros({3})).to_vector() != wanted.to_vector());
  }
}

TEST_CASE("control flow: errors name their causes") {
  const auto widening = [](const Tensor& x) {
    return fori_loop(
        0, 2, [](const Tensor& /*i*/, const Tensor& y) { return y.to(DType::f64); }, x);
  };
  const char* const both = "carry is f32[3] before the body, but f64[3] after it";
  check_error(Error::Kind::dtype, both, [&] { return widening(ones({3})); });
  check_error(Error::Kind::dtype, both, [&] { return compile(widening)(ones({3})); });

  const auto uneven = [](const Tensor& x) {
    return cond(sum(x) > 0, [&] { return x; }, [&] { return sum(x); });
  };
  check_error(Error::Kind::shape, "f32[3] in if_true, but f32[] in if_false",
              [&] { return compile(uneven)(ones({3})); });

  using Counted = std::pair<int, Tensor>;
  const auto count = [](const Tensor& /*i*/, const Counted& c) {
    return Counted(c.first + 1, c.second);
  };
  check_error(Error::Kind::argument, "only tensors may differ",
              [&] { return fori_loop(0, 2, count, Counted(0, ones({}))); });

  const auto aliased = compile([](const Tensor& x) {
    const Tensor tail = narrow(x, 0, 1, 2);
    return fori_loop(
        0, 2, [&](const Tensor& /*i*/, const Tensor& y) { return y + sum(add_(x, 1)) + sum(tail); },
        zeros({}));
  });
  check_error(Error::Kind::trace, "another view of its memory", [&] { return aliased(ones({3})); });
}

TEST_CASE("control flow: a live call survives a body that assigns or throws") {
  Tensor state = ones({2});
  const auto assigning = compile([&](const Tensor& x) {
    return fori_loop(
        0, 2, [&](const Tensor& /*i*/, const Tensor& y) { return state = state + y; }, x);
  });
  check_error(Error::Kind::trace, "in a variable from outside",
              [&] { return assigning(ones({2})); });
  check_values(state, {2}, {1, 1});

  const Tensor other = ones({2});
  const auto catching = compile([&](const Tensor& x) {
    const auto step = [&](const Tensor& /*i*/, const Tensor& y) -> Tensor {
      throw std::runtime_error(printed((y + other).size(0)));
    };
    const Tensor before = x + 1;
    CHECK_THROWS_AS(fori_loop(0, 2, step, x), std::runtime_error);
    return before * 2;
  });
  for (int call = 0; call < 2; ++call) {
    check_values(catching(ones({2})), {2}, {4, 4});
  }
}

TEST_CASE("control flow: it runs on a GPU") {
  const auto body = [](const Tensor& x, const Tensor& rows) {
    const auto step = [](const Tensor& y, const Tensor& row) {
      Tensor next = halved_below(flip(y, 0) + row, full({}, 4.0));
      return std::pair(
          cond(amax(row) > 700, [&] { return -next; }, [&] { return next; }), sum(next > 1));
    };
    const auto [last, counts] = scan(step, x, rows);
    return cat({last, counts.to(DType::f32)});
  };
  const Device gpu = gpu_for_tests(Device::Kind::cuda);
  const Tensor x = counting({300});
  const Tensor rows = counting({3, 300});
  check_same(compile(body)(x.to(gpu), rows.to(gpu)).to(Device()), body(x, rows));
}

}  // namespace
}  // namespace frit::testing
