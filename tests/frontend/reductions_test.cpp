#include <frit/frit.h>

#include <complex>

#include "support/tensors.h"

namespace frit::testing {
namespace {

using Kind = Error::Kind;
constexpr double inf = INFINITY;
constexpr double nan = NAN;

Tensor sample(DType dtype = DType::f32) {
  return make({2, 3}, {1, 2, 4, 0, -3, 9}, dtype);
}

TEST_CASE("sum, prod and mean reduce the axes named, or all") {
  check_values(sum(sample()), {}, {13});
  check_values(sum(sample(), 0), {3}, {1, -1, 13});
  check_values(sum(sample(), -1, true), {2, 1}, {7, 6});
  check_values(sum(counting({2, 3, 2}), {2, 0}), {3}, {14, 22, 30});
  check_values(sum(sample(), std::vector<std::int64_t>{}), {}, {13});
  check_values(prod(sample(), 0), {3}, {0, -6, 36});
  check_values(mean(sample(), 0), {3}, {0.5, -0.5, 6.5});
  check_error(Kind::index, "sum", [] { return sum(sample(), 2); });
  CHECK_THROWS_AS(sum(sample(), {1, -1}), Error);
}

TEST_CASE("integers are summed as i64 unless a dtype is given, to which they are cast first") {
  const Tensor bytes = make({2}, {200, 100}, DType::u8);
  check_same(sum(bytes), make({}, {300}, DType::i64));
  check_same(sum(bytes, {}, false, DType::u8), make({}, {44}, DType::u8));
  check_same(sum(make({2}, {1.5, 2.5}), {}, false, DType::i32), make({}, {3}, DType::i32));
  check_same(mean(bytes, {}, false, DType::f32), make({}, {150}));
  check_same(cumsum(tensor({true, true}), 0), make({2}, {1, 2}, DType::i64));
  CHECK_EQ(sum(tensor<std::int64_t>({INT64_MAX, 1})).item<std::int64_t>(), INT64_MIN);
  check_error(Kind::dtype, "mean", [&] { return mean(bytes); });
}

TEST_CASE("long sums do not stall") {
  check_values(sum(counting({5000}, DType::f16, 1, 0)), {}, {5000});
  check_values(sum(make({3}, {16777216, 1, 1})), {}, {16777218});
}

TEST_CASE("empty and rank-0 inputs reduce as in PyTorch") {
  const Tensor none = counting({2, 0});
  check_values(sum(none, 1), {2}, {0, 0});
  check_values(sum(none, 0), {0}, {});
  check_values(prod(none), {}, {1});
  check_values(mean(none), {}, {nan});
  check_values(var(none, {}, -1), {}, {nan});
  check_values(any(none, 1), {2}, {0, 0});
  check_values(all(none, 1), {2}, {1, 1});
  check_values(logsumexp(none, 1), {2}, {-inf, -inf});
  check_values(vector_norm(none), {}, {0});
  check_values(amax(none, 0), {0}, {});
  check_error(Kind::index, "amax: axis 1 is empty", [&] { return amax(none, 1); });
  check_error(Kind::index, "argmin: axis 1 is empty", [&] { return argmin(none); });
  check_error(Kind::index, "empty", [&] { return vector_norm(none, inf); });

  const Tensor one = make({}, {2});
  check_values(sum(one, -1, true), {}, {2});
  check_values(argmax(one, 0), {}, {0});
  check_values(cumprod(one, 0), {}, {2});
  check_values(var(one), {}, {nan});
  CHECK_FALSE(std::signbit(sum(make({}, {-0.0})).item()));
  const auto running = compile([](const Tensor& x) { return cumsum(x, 0); });
  CHECK_FALSE(std::signbit(running(make({1}, {-0.0})).item()));
}

TEST_CASE("NaN wins an extreme, and a tie goes to the first") {
  const Tensor x = make({3, 3}, {1, 5, 5, 2, nan, nan, -inf, -inf, -inf});
  const auto [values, indices] = max(x, 1);
  check_values(values, {3}, {5, nan, -inf});
  check_same(indices, make({3}, {1, 1, 0}, DType::i64));
  check_values(std::get<1>(min(x, 1, true)), {3, 1}, {0, 1, 0});
  check_values(amin(x, 0), {3}, {-inf, nan, nan});
  check_values(argmax(x, {}, true), {1, 1}, {4});
  check_values(min(sample(DType::i32)), {}, {-3});
  check_values(argmax(transpose(make({2, 2}, {0, 7, 7, 0}), 0, 1)), {}, {1});
  check_error(Kind::dtype, "bool", [] { return argmax(tensor({true})); });
  check_error(Kind::dtype, "order", [] { return amax(sample(DType::c64)); });
}

TEST_CASE("any and all give bool, but keep u8") {
  check_same(all(sample(), 1), tensor({true, false}));
  check_same(any(make({2}, {0, 7}, DType::u8)), make({}, {1}, DType::u8));
  check_values(all(make({2}, {nan, 0.5})), {}, {1});
  check_values(any(sample(), std::vector<std::int64_t>{}), {2, 3}, {1, 1, 1, 0, 1, 1});
}

TEST_CASE("logsumexp neither overflows nor makes NaN of infinities") {
  check_values(logsumexp(sample(), 1), {2}, {4.1698461, 9.0001297}, 1e-6);
  check_values(logsumexp(make({3, 2}, {1000, 1000, inf, 1, -inf, -inf}), 1), {3},
               {1000.693147, inf, -inf}, 1e-6);
  check_same(logsumexp(tensor({1, 2})), make({}, {2.3132617}), 1e-6);
}

TEST_CASE("scans run along one axis") {
  check_values(cumsum(sample(), 1), {2, 3}, {1, 3, 7, 0, -3, 6});
  check_values(cumprod(sample(), 0), {2, 3}, {1, 2, 4, 0, -6, 36});
}

TEST_CASE("variance takes a correction, and neither cancels nor overflows") {
  check_values(var(sample(), 1), {2}, {2.3333333, 39}, 1e-6);
  check_values(frit::std(sample()), {}, {4.0702171}, 1e-6);
  check_values(var(make({2}, {1, 2}), {}, 3), {}, {inf});
  const auto [variance, average] = var_mean(make({3}, {1e7, 1e7 + 1, 1e7 + 2}), 0, 0, true);
  check_values(variance, {1}, {2.0 / 3}, 1e-6);
  check_values(average, {1}, {1e7 + 1});
  check_values(frit::std(make({2}, {1e30, -1e30})), {}, {1.4142135e30}, 1e-6);
  check_values(var(counting({7}, DType::f64, 1e308, 0)), {}, {0});
  check_same(var(tensor<std::complex<float>>({{0, 1}, {2, 0}})), make({}, {2.5}));
  check_error(Kind::dtype, "var", [] { return var(sample(DType::i64)); });
}

TEST_CASE("vector_norm takes any order") {
  check_values(vector_norm(make({2}, {3, -4})), {}, {5});
  check_values(vector_norm(sample(), 1, 1), {2}, {7, 12});
  check_values(vector_norm(sample(), 3, 1), {2}, {4.1793394, 9.1097679}, 1e-6);
  check_values(vector_norm(make({3}, {0, nan, 2}), 0), {}, {2});
  check_values(vector_norm(sample(), inf, 0), {3}, {1, 3, 9});
  check_values(vector_norm(sample(), -inf, 0), {3}, {0, 2, 4});
  check_values(vector_norm(make({2}, {1e30, 1e30})), {}, {inf});
  check_error(Kind::dtype, "narrower",
              [] { return vector_norm(sample(), 2, {}, false, DType::f16); });
}

TEST_CASE("compiled: totals and scans") {
  const auto totals = [](const Tensor& x) {
    return std::vector{sum(x),           sum(x, 0),
                       sum(x, -1, true), prod(remainder(x, 2), 0),
                       any(x, 0),        all(x, -1),
                       cumsum(x, 0),     cumprod(remainder(x, 2), -1),
                       logsumexp(x, -1), mean(x, -1, false, DType::f64)};
  };
  for (const Sizes& sizes : {Sizes{3, 37}, Sizes{2, 0}, Sizes{}}) {
    check_compiled(totals, counting(sizes, DType::f32, -20));
  }
  check_compiled(totals, counting({2, 3, 5}, DType::u8));
}

TEST_CASE("compiled: extremes") {
  const auto extremes = [](const Tensor& x) {
    const auto [values, indices] = min(x, -1);
    return std::vector{values, indices, amax(x, 0), max(x), argmax(x), argmax(x, 0, true)};
  };
  check_compiled(extremes, make({3, 3}, {1, 5, 5, 2, nan, nan, -inf, -inf, -inf}));
  check_compiled(extremes, remainder(counting({5, 67}, DType::i32), 13));
  check_compiled(extremes, make({}, {3}));
}

TEST_CASE("compiled: variance and norms") {
  const auto spreads = [](const Tensor& x) {
    const auto [variance, average] = var_mean(x, -1, 0);
    return std::vector{variance, average, frit::std(x), vector_norm(x), vector_norm(x, 0, -1)};
  };
  check_compiled(spreads, counting({3, 37}, DType::f32, 1e6));
  check_compiled(spreads, make({2, 2}, {1e30, -1e30, 1e-30, -1e-30}));
  check_compiled(spreads, counting({7}, DType::f64, 1e308, 0));
  check_compiled(spreads, counting({2, 0}));
  check_compiled([](const Tensor& x) { return vector_norm(x, 3, 1) + vector_norm(x, -inf, 1); },
                 sample());
}

}  // namespace
}  // namespace frit::testing
