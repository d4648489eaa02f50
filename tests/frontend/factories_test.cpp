// The expected values are PyTorch's.

#include <frit/frit.h>

#include "support/tensors.h"

namespace frit::testing {
namespace {

using Kind = Error::Kind;

TEST_SUITE_BEGIN("factories");

TEST_CASE("full takes its dtype from the value") {
  check_same(full({2}, 1.5), make({2}, {1.5, 1.5}));
  check_same(full({}, 7), make({}, {7}, DType::i64));
  check_same(full({1}, true), make({1}, {1}, DType::boolean));
  check_same(full({1}, -1, DType::u8), make({1}, {255}, DType::u8));
  check_error(Kind::arithmetic, "does not fit u8", [] { return full({1}, 300, DType::u8); });
  check_error(Kind::shape, "negative", [] { return ones({2, -3}); });
}

TEST_CASE("the like forms keep sizes, dtype and the order of strides") {
  const Tensor memory = zeros({24}, DType::i32);
  const Tensor x = Tensor::wrap(memory.data<int>(), {3, 4}, {.strides = {2, 6}});
  CHECK(printed(zeros_like(x).strides()) == "[1, 3]");
  check_same(full_like(x, 2.7), counting({3, 4}, DType::i32, 2, 0));
  CHECK(ones_like(x, DType::f64).dtype() == DType::f64);
}

TEST_CASE("fill_ and zero_ write in place") {
  const Tensor x = counting({2});
  fill_(x, make({}, {4}, DType::i64));
  check_values(x, {2}, {4, 4});
  zero_(x);
  check_values(x, {2}, {0, 0});
}

TEST_CASE("arange leaves out its end") {
  check_same(arange(3), make({3}, {0, 1, 2}, DType::i64));
  check_same(arange(9, 0, -4), make({3}, {9, 5, 1}, DType::i64));
  check_same(arange(0, 1, 0.25), make({4}, {0, 0.25, 0.5, 0.75}));
  check_values(arange(2, 2), {0}, {});
  check_error(Kind::argument, "from 5 to 0 in steps of 1", [] { return arange(5, 0); });
  check_error(Kind::argument, "in steps of 0", [] { return arange(0, 5, 0); });
  check_error(Kind::argument, "cannot go", [] { return arange(0, INFINITY); });
}

TEST_CASE("linspace hits both ends") {
  check_same(linspace(0, 1, 5), make({5}, {0, 0.25, 0.5, 0.75, 1}));
  check_values(linspace(0, 10, 4, DType::i32), {4}, {0, 3, 6, 10});
  check_values(linspace(3, 4, 1), {1}, {3});
  CHECK(linspace(0.1, 7.3, 1001).to_vector<float>().back() == 7.3F);
}

TEST_CASE("eye, tril and triu") {
  check_values(eye(2, 3), {2, 3}, {1, 0, 0, 0, 1, 0});
  const Tensor x = counting({2, 2, 2}, DType::f32, 1);
  check_values(tril(x), {2, 2, 2}, {1, 0, 3, 4, 5, 0, 7, 8});
  check_values(triu(x, 1), {2, 2, 2}, {0, 2, 0, 0, 0, 6, 0, 0});
  check_same(tril(x, INT64_MAX), x);
  check_error(Kind::shape, "at least 2 axes", [] { return tril(zeros({3})); });
}

TEST_SUITE_END();

TEST_CASE("one compile of the factories serves every size" *
          doctest::test_suite("factories compiled")) {
  const auto function = [](const Tensor& x) {
    const Size n = x.size(0);
    return std::vector{arange(n),       arange(2 * n, 0, -3),
                       arange(0.5, 4),  linspace(0.1, 7.3, n),
                       eye(n, 3),       tril(ones({n, n}, DType::boolean), -1),
                       full_like(x, n), empty({n})};
  };
  check_compiled(function, zeros({11}));
  const auto compiled = compile(function, {.dynamic = true});
  for (const int size : {5, 0, 1, 19}) {
    check_report(compare(compiled, zeros({size})));
  }
  CHECK(compiled.stats().compiles == 1);
}

}  // namespace
}  // namespace frit::testing
